export class OffsetOutOfRangeError extends Error {
  override readonly name = 'OffsetOutOfRangeError';

  constructor(
    readonly topic: string,
    readonly partition: number,
    readonly offset: number,
  ) {
    super(`Offset ${offset} is outside the log of topic "${topic}", partition ${partition}.`);
  }
}

/** The topic is missing, or is no longer the one that was being read: its offsets may now mean other records. */
export class TopicGoneError extends Error {
  override readonly name = 'TopicGoneError';

  constructor(readonly topic: string) {
    super(`Topic "${topic}" does not exist, or was deleted while in use.`);
  }
}

export class UnreadableBatchError extends Error {
  override readonly name = 'UnreadableBatchError';

  constructor(
    readonly topic: string,
    readonly partition: number,
    readonly firstOffset: number,
    readonly lastOffset: number,
    reason: string,
  ) {
    super(
      `Cannot read offsets ${firstOffset} to ${lastOffset} of topic "${topic}", partition ${partition}: ${reason}.`,
    );
  }
}

export class RecordTooLargeError extends Error {
  override readonly name = 'RecordTooLargeError';

  constructor(
    readonly topic: string,
    readonly bytes: number,
  ) {
    super(`A record of ${bytes} bytes does not fit topic "${topic}", even compressed. Raise its max.message.bytes.`);
  }
}

/** A commit was refused because the partition may have another owner by now. */
export class ClaimLostError extends Error {
  override readonly name = 'ClaimLostError';

  constructor(
    readonly topic: string,
    readonly partition: number,
  ) {
    super(`This consumer no longer owns topic "${topic}", partition ${partition}.`);
  }
}

/** Any other failure to get something done by Kafka. */
export class KafkaError extends Error {
  override readonly name = 'KafkaError';

  constructor(
    message: string,
    /** The protocol's name for the error, such as `TOPIC_AUTHORIZATION_FAILED`, or `NETWORK` or `CLOSED`. */
    readonly type: string,
    readonly retriable: boolean,
  ) {
    super(message);
  }
}

export const messageOf = (error: unknown): string => (error as Error | undefined)?.message ?? String(error);

export const hasType = (error: unknown, ...types: string[]): boolean =>
  error instanceof KafkaError && types.includes(error.type);

/** Says what was being attempted, which Kafka's own messages never do. */
export function explain(attempted: string, error: unknown): unknown {
  if (!(error instanceof KafkaError)) return error;
  return new KafkaError(`Cannot ${attempted}: ${error.message}`, error.type, error.retriable);
}

const FATAL =
  /AUTHORIZATION_FAILED$|SASL_(AUTHENTICATION|MECHANISM)|^INVALID_(GROUP_ID|SESSION_TIMEOUT|TOPIC)|^CLOSED$/;

/** Whether a loop that otherwise retries for ever should give up: only a person can mend these. */
export const isFatal = (error: unknown): boolean => error instanceof KafkaError && FATAL.test(error.type);
