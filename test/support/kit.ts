import { startTestKit, type Delivery, type TestKit, type TestRecord } from 'ackflow/testing';

export const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

/** One kit for the calling test file. */
export function useKit(): Pick<TestKit, 'deliver' | 'client'> {
  let kit: TestKit | undefined;
  beforeAll(async () => void (kit = await startTestKit()));
  afterAll(() => kit?.close());
  return {
    deliver: (...given) => kit!.deliver(...given),
    get client() {
      return kit!.client;
    },
  };
}

export const one: TestRecord[] = [{ key: 'k', value: 1 }];

/** The values 0 to `count - 1`, each with a key of its own unless `keyOf` says otherwise. */
export const numbered = (count: number, keyOf = (value: number): string | null => `key-${value}`): TestRecord[] =>
  Array.from({ length: count }, (_, value) => ({ key: keyOf(value), value }));

export const fail = (error: unknown = new Error('down')): never => {
  throw error;
};

export const waitsOf = ({ attempts }: Delivery) => attempts.flatMap(({ waitMs }) => waitMs ?? []);

export const untilAborted = (signal: AbortSignal) =>
  new Promise<never>((_, reject) => {
    signal.throwIfAborted();
    signal.addEventListener('abort', () => reject(signal.reason));
  });

export const headersOf = ({ headers }: { headers: [string, Buffer | null][] }) =>
  Object.fromEntries(headers.map(([name, value]) => [name, value?.toString()]));

export const valuesOf = (records: { value: Buffer | null }[]) => records.map(({ value }) => `${value}`);
