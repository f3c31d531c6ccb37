export const USUAL = {
  records: 400_000,
  partitions: 6,
  keys: 10_000,
  bytes: 200,
  /** How long the handler waits. */
  waitMs: 10,
  /** The share of records that fail once. */
  failing: 0,
  retryMs: 1000,
  concurrency: 1000,
  /** Records a second, sent while the contestant runs. With 0, all are in Kafka before it starts. */
  rate: 0,
  /** The longest that a run is timed. */
  seconds: 30,
};

export type Workload = typeof USUAL & { feature?: string };

/** What every contestant can run. */
export const RACES: Record<string, Partial<Workload>> = {
  io: { failing: 0.01 },
  storm: { records: 200_000, keys: 200_000, failing: 0.2 },
  noop: { records: 1_000_000, waitMs: 0 },
  'one-partition': { records: 100_000, partitions: 1, keys: 100 },
  '100-partitions': { partitions: 100, failing: 0.01 },
  '8KB': { records: 40_000, bytes: 8000 },
  '500KB': { records: 1000, bytes: 500_000 },
  steady: { records: 20_000, rate: 1000 },
  trickle: { records: 200, rate: 10 },
};

/** ackflow's features one at a time, with a handler that does nothing, on a small and a large backlog. */
export const FEATURES = [
  'plain',
  'schema',
  'avro',
  'steps',
  'handleBatch',
  'output',
  'deadLetters',
  'encryption',
  'tracing',
];
export const FEATURE_SIZES = [2000, 200_000];
