import { ConfigError } from '../core/errors';
import type { Position } from '../ops/letters/letter';

export type PlaceArguments = [topic?: string, partition?: number, offset?: number];

/** The record that the arguments name. It is undefined only if one of the verb's other ways to choose was used. */
export function positionIn(
  [topic, partition, offset]: PlaceArguments,
  hasOtherChoice: boolean,
  others: string,
): Position | undefined {
  if (topic === undefined && hasOtherChoice) return undefined;
  if (topic !== undefined && partition !== undefined && offset !== undefined && !hasOtherChoice)
    return { topic, partition, offset };
  throw new ConfigError([`Give either TOPIC PARTITION OFFSET, or ${others}.`]);
}
