import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { Registry } from 'prom-client';
import { PermanentError, route, start } from '../../src';
import { freePort } from '../../src/dev/ports';
import { produce, readAll } from '../support/kafka';
import { Group, ROOT } from '../support/ops';
import { startProxy } from '../support/proxy';
import { temporalAddress, unique } from '../support/servers';
import { until } from '../support/wait';

const TRACE = '0af7651916cd43dd8448eb211c80319c';
const PARENT = 'b7ad6b7169203331';
const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();

async function get(port: number, path: string) {
  const response = await fetch(`http://127.0.0.1:${port}${path}`);
  return { status: response.status, text: await response.text() };
}

test.concurrent(
  'a trace goes on through each attempt into output and dead letter, and metrics count it all without quoting it',
  async () => {
    const [topic, output, port, registry] = [unique('traced'), unique('out'), await freePort(), new Registry()];
    const active: (string | undefined)[] = [];
    const handler = route({ topic, output, retry: { delays: ['10ms'] } }).handle((value, { attempt }) => {
      active.push(trace.getActiveSpan()?.spanContext().traceId);
      if (value === 'secret bad') throw new PermanentError(value);
      if (attempt === 1) throw new RangeError(value as string);
      return 'done';
    });
    const group = new Group([handler], { telemetry: { port, registry, traces: true } });
    try {
      await group.open();
      const traceparent = `00-${TRACE}-${PARENT}-01`;
      await produce(
        topic,
        ['"secret good"', '"secret bad"'].map((value) => ({ key: value, value, headers: { traceparent } })),
      );
      const app = await group.start();
      await until(() => group.isSettled(topic, 1));

      const spans = exporter.getFinishedSpans().filter(({ name }) => name.endsWith(topic));
      const told = spans.map(({ attributes: its }) => [
        its['messaging.kafka.offset'],
        its['ackflow.result'],
        its['error.type'],
      ]);
      expect(told.sort()).toEqual([
        [0, 'failed', 'RangeError'],
        [0, 'handled', undefined],
        [1, 'deadLettered', undefined],
        [1, 'failed', 'PermanentError'],
      ]);
      expect(new Set(spans.map((span) => span.parentSpanContext?.spanId))).toEqual(new Set([PARENT]));
      expect(active).toEqual([TRACE, TRACE, TRACE]);
      const parentIn = async (where: string) =>
        (await readAll(where))[0].headers.findLast(([name]) => name === 'traceparent')![1]!.toString();
      const spanOf = (result: string) =>
        spans.find(({ attributes }) => attributes['ackflow.result'] === result)!.spanContext().spanId;
      expect(await parentIn(output)).toBe(`00-${TRACE}-${spanOf('handled')}-01`);
      expect(await parentIn(group.lettersOf(topic))).toBe(`00-${TRACE}-${spanOf('deadLettered')}-01`);
      for await (const { record } of group.ops.deadLetters())
        expect(record.headers).toEqual([['traceparent', Buffer.from(traceparent)]]);

      const labels = `group="${group.name}",route="${topic}"`;
      const expected = [
        `ackflow_records_total{${labels},ending="handled"} 1`,
        `ackflow_records_total{${labels},ending="deadLettered"} 1`,
        `ackflow_attempts_total{${labels},stage="handle",step="",result="failed"} 2`,
        `ackflow_attempt_duration_seconds_count{${labels},step=""} 3`,
        `ackflow_unresolved_dead_letters{${labels}} 1`,
        `ackflow_lag_offsets{${labels}} 0`,
        `ackflow_ready{group="${group.name}"} 1`,
      ];
      const metrics = await until(async () => {
        const { text } = await get(port, '/metrics');
        return expected.every((line) => text.includes(`${line}\n`)) && text;
      });
      expect(
        metrics + JSON.stringify(spans.map(({ attributes, status, events }) => [attributes, status, events])),
      ).not.toContain('secret');
      const documented = readFileSync(join(ROOT, 'docs/monitoring.md'), 'utf8').match(/ackflow_\w+/g)!;
      expect(new Set(documented)).toEqual(new Set(registry.getMetricsAsArray().map(({ name }) => name)));

      await app.stop();
      expect(registry.getMetricsAsArray()).toEqual([]);
      await expect(get(port, '/livez')).rejects.toThrow();
    } finally {
      await group.close();
    }
  },
);

test.concurrent('readiness fails with no worker and while Temporal is away, and liveness does not', async () => {
  const [topic, port, proxy] = [unique('health'), await freePort(), await startProxy(temporalAddress)];
  const group = new Group([route({ topic }).handle(() => undefined)]);
  await group.open();
  const consumer = await start(
    { ...group.config, temporal: { address: proxy.address }, telemetry: { port } },
    { only: 'consumer' },
  );
  const readiness = (status: number, text: string) =>
    until(
      async () => {
        const answer = await get(port, '/readyz');
        return answer.status === status && answer.text.includes(text);
      },
      { what: `/readyz to say ${text}` },
    );
  try {
    await readiness(503, 'worker: none polls');
    expect((await group.ops.status()).workers).toEqual([]);
    group.app = await start(group.config, { only: 'worker' });
    await readiness(200, 'ok');

    proxy.cut();
    await readiness(503, `temporal: no answer from ${proxy.address}`);
    expect(await get(port, '/livez')).toEqual({ status: 200, text: 'ok\n' });
    expect((await get(port, '/metrics')).text).toContain(`ackflow_ready{group="${group.name}"} 0`);

    proxy.heal();
    await readiness(200, 'ok');
    await until(async () => (await consumer.health()).ready);
  } finally {
    proxy.heal();
    await Promise.all([consumer.stop(), group.close()]);
    await proxy.close();
  }
});
