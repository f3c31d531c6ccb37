// The service under test: one route, set up by RIG_SETTINGS (see subject.ts), with a handler that obeys each record.
const { readFileSync } = require('node:fs');
const { join } = require('node:path');
const { z } = require('zod');

const settings = JSON.parse(process.env.RIG_SETTINGS);
const ackflow = require(join(settings.dist, 'src/index.js'));
const { handler, note } = require('./handler.cjs')(settings, ackflow);

// The test's end, however it comes, closes this pipe.
process.stdin.on('end', () => process.exit(1)).resume();

const schema = settings.requireField && z.looseObject({ [settings.requireField]: z.number() });
const builder = ackflow.route({ topic: settings.topic, ...(schema && { schema }), ...settings.route });

function withSteps(names) {
  const step = (name) => (script, context) =>
    handler(name === (script.step ?? names.at(-1)) ? script : {}, context, name);
  const undo = (name) => (_, context) => note('undo', context, { step: name });
  return names.reduce((route, name) => route.step(name, step(name), { undo: undo(name) }), builder);
}

function finished() {
  if (settings.workflowsPath) return builder.workflow('userWorkflow', { taskQueue: settings.group });
  return settings.steps ? withSteps(settings.steps) : builder.handle((script, context) => handler(script, context));
}

function tlsOf({ ca, cert, key }) {
  const clientCertPair = cert && { crt: readFileSync(cert), key: readFileSync(key) };
  return { serverRootCACertificate: readFileSync(ca), clientCertPair };
}

module.exports = ackflow.defineConfig({
  group: settings.group,
  kafka: { brokers: settings.brokers, socketFactory: require('./sockets.cjs')(settings), ...settings.kafka },
  temporal: {
    address: settings.temporalAddress,
    apiKey: settings.apiKey,
    tls: settings.tls && tlsOf(settings.tls),
    dataConverter: settings.encrypted ? { payloadCodecs: [require('./codec.cjs')] } : undefined,
    worker:
      settings.workflowsPath || settings.bundlesItself
        ? { workflowsPath: settings.workflowsPath }
        : { workflowBundle: { codePath: settings.bundle } },
  },
  telemetry: { port: settings.telemetryPort },
  routes: [finished()],
  ...settings.config,
});
