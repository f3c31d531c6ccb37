import { defineConfig, route } from 'ackflow';
import { checkConfig } from '../../src/core/config';

const orders = (options = {}) => route({ topic: 'orders', ...options }).handle(() => undefined);

function problemsOf(config) {
  try {
    defineConfig({ group: 'billing', routes: [orders()], ...config });
  } catch (error) {
    return error.problems;
  }
  return [];
}

test('every problem is reported at once, with its place, its value and the remedy', () => {
  const routes = [
    orders({ retry: { delay: '5s', maxDelay: '1s' }, ordering: 'keys', timeout: 30, concurency: 5 }),
    route({ topic: 'a b' }),
  ];
  expect(problemsOf({ group: '', routes })).toEqual([
    expect.stringMatching(/^group is "", but must be a name/),
    'routes[0].retry.maxDelay is 1s, shorter than delay 5s. Raise maxDelay or lower delay.',
    `routes[0].ordering is "keys", but must be one of 'key', 'partition', 'none'.`,
    expect.stringMatching(/^routes\[0\].timeout is 30, but must be a duration with one unit/),
    expect.stringMatching(/^routes\[0\].concurency is not an option. The options are topic, .*concurrency/),
    expect.stringMatching(/^routes\[1\].topic.* is "a b", but must be a topic name/),
    expect.stringMatching(/^routes\[1\].steps is empty. Finish the route with .handle/),
  ]);
});

test.each(['autoCommit', 'eachBatchAutoResolve', 'fromBeginning', 'acks', 'idempotent', 'allowAutoTopicCreation'])(
  'kafka.%s, which could lose records, is refused',
  (name) =>
    expect(problemsOf({ kafka: { [name]: true } })).toEqual([expect.stringContaining(`kafka.${name} is refused: `)]),
);

test.each([
  [[orders({ deadLetter: { topic: 'orders' } })], 'would read its own dead letters'],
  [[orders({ output: 'orders' })], 'would read its own output'],
  [[route({ topic: 'orders', output: 'out' }).handleBatch(() => undefined)], 'no results to publish'],
  [[orders(), orders()], 'as routes[0] does'],
  [[orders({ retry: { delays: ['1s'], factor: 2 } })], 'cannot be combined with delays'],
  [[orders({ retry: { attempts: 0 } })], 'the first try counts'],
  [[orders({ retry: { delay: '5' } })], 'with one unit'],
])('routes that cannot work are refused with the reason (%#)', (routes, why) => {
  expect(problemsOf({ routes })).toEqual([expect.stringContaining(why)]);
});

test('a wrong secret is not quoted', () => {
  const problems = problemsOf({
    kafka: { brokers: ['sasl://me:hunter2@host:9092'], sasl: 'hunter2' },
    temporal: { tls: 'hunter2' },
  });
  expect(problems).toHaveLength(3);
  expect(problems.join()).not.toContain('hunter2');
});

describe('the environment', () => {
  const saved = { ...process.env };
  afterEach(() => void (process.env = { ...saved }));

  test('is read as people write it, and the config wins over it', () => {
    Object.assign(process.env, {
      KAFKA_BROKERS: '\ufeff a:1 , b:2, ',
      TEMPORAL_ADDRESS: ' temporal ',
      TEMPORAL_NAMESPACE: '',
    });
    const config = { group: 'billing', routes: [orders({ topic: 'a , b' })] };
    expect(checkConfig(config)).toMatchObject({
      kafka: { brokers: ['a:1', 'b:2'] },
      temporal: { address: 'temporal:7233', namespace: 'default' },
      routes: [{ topic: ['a', 'b'] }],
    });
    expect(checkConfig({ ...config, kafka: { brokers: ['c:3'] } }).kafka.brokers).toEqual(['c:3']);
  });

  test.each([
    ['TEMPORAL_NAMESPACE', 'payments', { temporal: { namespace: 'payments' } }],
    ['TEMPORAL_UI_URL', 'https://ui.example', { temporal: { uiUrl: 'https://ui.example' } }],
    ['ACKFLOW_TELEMETRY_PORT', ' 9464 ', { telemetry: { port: 9464 } }],
    ['ACKFLOW_TELEMETRY_HOST', '0.0.0.0', { telemetry: { host: '0.0.0.0' } }],
  ])('gives %s to a config that leaves it out', (name, value, expected) => {
    process.env[name] = value;
    for (const sections of [{}, { temporal: {}, telemetry: {} }])
      expect(checkConfig({ group: 'billing', routes: [orders()], ...sections })).toMatchObject(expected);
  });

  test('a port that is no number is refused', () => {
    process.env.ACKFLOW_TELEMETRY_PORT = 'http';
    expect(() => checkConfig({ group: 'billing', routes: [orders()] })).toThrow('telemetry.port');
  });
});
