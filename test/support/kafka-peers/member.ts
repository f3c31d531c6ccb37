// A group member in a process of its own, to be killed or frozen. It reports over IPC, and ends when that closes.
import { createHook } from 'node:async_hooks';
import { connectKafka, type Claim } from '../../../src/kafka/client';

const [brokers, group, topic] = process.argv.slice(2);
const ignore = () => undefined;
const logger = { debug: ignore, info: ignore, warn: ignore, error: ignore, child: () => logger };

async function main() {
  const kafka = await connectKafka({ brokers: brokers.split(',') }, logger);
  const claims: Claim[] = [];
  kafka.join({
    group,
    topics: async () => [topic],
    async own(claim) {
      claims.push(claim);
      process.send!('owns');
    },
  });

  const commands: Record<string, () => Promise<unknown>> = {
    async 'commit on the first claim'() {
      const held = claims[0].isHeld();
      return { held, refusal: await claims[0].commit(1, 'stale').catch((error: Error) => error.name) };
    },
    async 'count wake-ups while idle'() {
      const reader = kafka.read(topic, 0, 0);
      let count = 0;
      const hook = createHook({ init: (_, type) => void (/Timeout|Immediate/.test(type) && count++) }).enable();
      await reader.wait(new AbortController().signal, 2_500);
      hook.disable();
      return count;
    },
  };
  process.on('message', async (command: string) => process.send!(await commands[command]()));
  // No process.exit(): ending proves that close() leaves nothing behind.
  process.on('disconnect', () => void kafka.close());
}

void main();
