import fc from 'fast-check';
import {
  assign,
  decodeAssignment,
  decodeSubscription,
  encodeAssignment,
  encodeSubscription,
} from '../../src/kafka/assignment';

fc.configureGlobal({ seed: 1, numRuns: 300 });

const topic = fc.constantFrom('orders', 'b', '7', '__proto__', 'constructor');
const subscription = fc.array(fc.tuple(topic, fc.nat(12))).map((pairs) => new Map<string, number>(pairs));
const group = (subscriptions: Map<string, number>[]) => new Map(subscriptions.map((each, i) => [`member-${i}`, each]));

test('each partition that any member knows of reaches exactly one member, which subscribes to its topic', () => {
  fc.assert(
    fc.property(fc.array(subscription, { minLength: 1 }), (subscriptions) => {
      const members = group(subscriptions.map((each) => decodeSubscription(encodeSubscription(each))));
      const received = [...assign(members)].flatMap(([id, share]) =>
        decodeAssignment(encodeAssignment(share)).map(({ topic, partition }) => {
          expect(members.get(id)!.has(topic)).toBe(true);
          return `${topic}/${partition}`;
        }),
      );
      const known = subscriptions.flatMap((each) =>
        [...each].flatMap(([topic, count]) => Array.from({ length: count }, (_, partition) => `${topic}/${partition}`)),
      );
      expect(received.sort()).toEqual([...new Set(known)].sort());
    }),
  );
});

test('members with the same topics differ by at most one partition', () => {
  fc.assert(
    fc.property(subscription, fc.integer({ min: 1, max: 9 }), (topics, count) => {
      const sizes = [...assign(group(Array(count).fill(topics))).values()].map((share) => share.length);
      expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
    }),
  );
});
