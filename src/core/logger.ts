type LogMethod = (fields: object, message?: string) => void;

/** The part of pino's interface that ackflow uses. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
  child(fields: Record<string, unknown>): Logger;
}
