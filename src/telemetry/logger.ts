import pino from 'pino';
import { fromEnvironment } from '../core/config';
import { ConfigError } from '../core/errors';
import type { Logger } from '../core/logger';

const LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];

/** JSON lines on stderr, at the level that ACKFLOW_LOG_LEVEL names. */
export function defaultLogger(destination: pino.DestinationStream = process.stderr): Logger {
  const level = fromEnvironment('ACKFLOW_LOG_LEVEL')?.toLowerCase() ?? 'info';
  if (!LEVELS.includes(level)) throw new ConfigError([`ACKFLOW_LOG_LEVEL must be one of ${LEVELS.join(', ')}.`]);
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime, formatters }, destination);
}
