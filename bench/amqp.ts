// Persistent messages from one broker to another: ackflow's bridge against a bare rhea relay.
import { route, start } from 'ackflow';
import { startArtemis, startTemporal } from '../src/dev';
import { put, takeAll, terminusOf, withBroker } from '../test/support/amqp';
import { silent } from '../test/support/kafka';

const MESSAGES = 30_000;
const WARM_UP = 30_000;
const BODY = 'x'.repeat(200);

interface Figure {
  name: string;
  value: number;
  unit: string;
  against?: string;
}

const fill = (url: string, count: number) =>
  put(
    url,
    Array.from({ length: count }, (_, number) => ({ message_id: `ID:${number}`, body: BODY })),
  );

/** Accepts each message once its send has been accepted, with rhea's default of 1,000 under way. */
function relay(from: string, to: string, count: number): Promise<void> {
  return withBroker<void>(to, (far, farDone) => {
    const sender = far.open_sender({ target: terminusOf(to) });
    void withBroker<void>(from, (near, nearDone) => {
      const receiver = near.open_receiver({ source: terminusOf(from), autoaccept: false, credit_window: 0 });
      const sources = new Map<unknown, { accept(): void }>();
      receiver.add_credit(1000);
      receiver.on('message', ({ message, delivery }) => sources.set(sender.send(message!), delivery!));
      sender.on('accepted', ({ delivery }) => {
        sources.get(delivery)!.accept();
        sources.delete(delivery);
        receiver.add_credit(1);
        if (--count === 0) nearDone();
      });
    }).then(farDone);
  });
}

/** From the first handler call until the app has stopped, which it does only after its last send was accepted. */
async function bridge(from: string, to: string, count: number, address: string): Promise<number> {
  let began: number | undefined;
  let allCalled = (): void => undefined;
  const called = new Promise<void>((resolve) => (allCalled = resolve));
  const bridging = route({ queue: from, format: 'bytes', output: { queue: to } }).handle((body) => {
    began ??= performance.now();
    if (--count === 0) allCalled();
    return body;
  });
  const app = await start({ group: 'bench', temporal: { address }, routes: [bridging], logger: silent });
  await Promise.race([called, app.done]);
  await app.stop();
  return performance.now() - began!;
}

export async function benchAmqp(): Promise<Figure[]> {
  const starting = [startArtemis({ optimise: true }), startArtemis({ optimise: true }), startTemporal()] as const;
  try {
    const [near, far, temporal] = await Promise.all(starting);
    const rateOf = async (name: string, count: number, move: (from: string, to: string) => Promise<number>) => {
      const [from, to] = [`${near.url}/${name}`, `${far.url}/${name}`];
      await fill(from, count);
      const ms = await move(from, to);
      const arrived = (await takeAll(to)).length;
      if (arrived !== count) throw new Error(`${arrived} of ${count} messages crossed in the ${name} run.`);
      return Math.round((1000 * count) / ms);
    };
    const relayRate = (name: string, count: number) =>
      rateOf(name, count, async (from, to) => {
        const began = performance.now();
        await relay(from, to, count);
        return performance.now() - began;
      });
    await relayRate('warm-up', WARM_UP);
    const bare = await relayRate('relay', MESSAGES);
    const ours = await rateOf('bridge', MESSAGES, (from, to) => bridge(from, to, MESSAGES, temporal.address));
    const against = `${bare.toLocaleString('en-US')}/s for a bare rhea relay (${(ours / bare).toFixed(2)}×)`;
    return [{ name: 'AMQP bridge, persistent 200-byte messages', value: ours, unit: 'messages/s', against }];
  } finally {
    await Promise.allSettled(starting.map(async (server) => (await server).stop()));
  }
}
