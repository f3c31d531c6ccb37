export type Header = [name: string, value: Buffer | null];

/** What a producer wrote. Null, empty and the text `null` are three different things. */
export interface Message {
  key: Buffer | null;
  value: Buffer | null;
  headers: Header[];
}

export interface KafkaRecord extends Message {
  topic: string;
  partition: number;
  /** A decimal string. */
  offset: string;
  /** Milliseconds since 1970. */
  timestamp: number;
}

/**
 * Records of one partition in offset order, as columns, so that moving them makes no object for each.
 * Record i's body is `data[starts[i]..ends[i]]`: its key, value and headers in Kafka's own encoding.
 */
export interface Slab {
  data: Buffer;
  offsets: number[];
  timestamps: number[];
  starts: number[];
  ends: number[];
  /** The broker set the timestamps, not the producer. */
  logAppendTime: boolean;
}
