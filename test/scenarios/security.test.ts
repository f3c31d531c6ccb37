// A broker of its own with TLS, SASL and ACLs, and Temporal behind mutual TLS and an API key.
import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { temporal } from '@temporalio/proto';
import { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } from 'kafkajs';
import { freePort } from '../../src/dev/ports';
import { createTopic, produce, withAdmin } from '../support/kafka';
import { startCluster, type KafkaNode } from '../support/kafka-peers/cluster';
import { startGateway } from '../support/rig/gateway';
import { ascending, range, type Rig } from '../support/rig/rig';
import { scenario } from '../support/rig/scenario';
import type { Settings } from '../support/rig/subject';
import { brokers as sharedBrokers, temporalAddress } from '../support/servers';

const MARKER = /hush/i;
const [PASSWORD, API_KEY] = ['hush-password', 'hush-api-key'];
const dir = mkdtempSync(join(tmpdir(), 'ackflow-security-'));
const pem = { ca: join(dir, 'cert.pem'), cert: join(dir, 'cert.pem'), key: join(dir, 'key.pem') };

let broker: KafkaNode;
let gateway: Awaited<ReturnType<typeof startGateway>>;
let secured: Settings;

beforeAll(async () => {
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
  const leaf = ['-addext', 'basicConstraints=critical,CA:FALSE', '-keyout', pem.key, '-out', pem.cert];
  await promisify(execFile)('openssl', [...request.split(' '), ...leaf]);
  const [key, cert] = [readFileSync(pem.key, 'utf8'), readFileSync(pem.cert, 'utf8')];
  const address = `127.0.0.1:${await freePort()}`;
  [broker] = await startCluster({
    listener: `SASL_SSL://${address}`,
    settings: {
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.key': key.replaceAll('\n', ' '),
      'ssl.keystore.certificate.chain': cert.replaceAll('\n', ' '),
      'sasl.enabled.mechanisms': 'PLAIN',
      'listener.name.sasl_ssl.plain.sasl.jaas.config': `org.apache.kafka.common.security.plain.PlainLoginModule required user_app="${PASSWORD}";`,
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'super.users': 'User:ANONYMOUS',
    },
  });
  const acl = [rule('ALLOW', 'ALL', '*'), { ...rule('ALLOW', 'ALL', '*'), resourceType: AclResourceTypes.GROUP }];
  await withAdmin((admin) => admin.createAcls({ acl }), broker.brokers);
  gateway = await startGateway(temporalAddress, pem, API_KEY);
  secured = {
    brokers: [address],
    kafka: { ssl: { ca: cert }, sasl: { mechanism: 'plain', username: 'app', password: PASSWORD } },
    temporalAddress: gateway.address,
    tls: pem,
    apiKey: API_KEY,
  };
});

afterAll(async () => {
  await Promise.all([broker?.stop(), gateway?.close()]);
  rmSync(dir, { recursive: true, force: true });
});

const onOwnBroker = () => ({ brokers: broker.brokers });

function rule(permission: 'ALLOW' | 'DENY', operation: 'ALL' | 'READ' | 'WRITE', topic: string) {
  return {
    resourceType: AclResourceTypes.TOPIC,
    resourceName: topic,
    resourcePatternType: ResourcePatternTypes.LITERAL,
    principal: 'User:app',
    host: '*',
    operation: AclOperationTypes[operation],
    permissionType: AclPermissionTypes[permission],
  };
}

/** Gives the function that allows it again. */
async function deny(operation: 'READ' | 'WRITE', topic: string) {
  const acl = [rule('DENY', operation, topic)];
  await withAdmin((admin) => admin.createAcls({ acl }), broker.brokers);
  return () => withAdmin((admin) => admin.deleteAcls({ filters: acl }), broker.brokers);
}

/** All that Temporal keeps of the group: histories, ids, memos and search attributes, as raw bytes. */
async function stored(rig: Rig): Promise<string> {
  const { client } = rig;
  const query = `TaskQueue = '${rig.group}'`;
  const { executions } = await client.workflowService.listWorkflowExecutions({ namespace: 'default', query });
  const parts = [];
  for (const info of executions) {
    const request = { namespace: 'default', execution: info.execution };
    const { history } = await client.workflowService.getWorkflowExecutionHistory(request);
    parts.push(temporal.api.history.v1.History.encode(history!).finish());
    parts.push(temporal.api.workflow.v1.WorkflowExecutionInfo.encode(info).finish());
  }
  return Buffer.concat(parts).toString('latin1');
}

const MARKED = [
  '{"hush-field": hush-broken}',
  JSON.stringify({ failures: 2, message: 'HTTP 401 for Bearer hush-token', note: 'hush-value' }),
  JSON.stringify({ failures: 1, ms: 2000, checkpoint: true, message: 'hush-slow' }),
].map((value, n) => ({ key: `hush-key-${n}`, value, headers: { authorization: 'Bearer hush-token' } }));

for (const encrypted of [true, false]) {
  const title = encrypted
    ? "with a codec, no marker is in logs, metrics, Temporal or a dead letter's diagnostics, and a denied letter waits"
    : 'without a codec, no marker is in logs, metrics or ids, though error messages are in history';
  scenario(title, onOwnBroker, async (rig) => {
    const settings: Settings = {
      ...secured,
      encrypted,
      bundlesItself: encrypted,
      route: { retry: { delays: ['100ms'] } },
    };
    const allow = await deny('WRITE', rig.deadLetterTopic);
    await produce(rig.topic, MARKED, rig.brokers);
    const subject = rig.run({ ...settings, telemetryPort: await freePort() });
    await subject.logged(/deadLetter failed/, 3);
    await rig.seen('done');
    expect(await rig.deadLetters()).toEqual([]);
    await rig.statusSays(/cannot write a dead letter.*authorized/, settings);
    await allow();
    await subject.logged(/"offset":"1".*Dead-lettered/);
    await subject.logged(/"offset":"0".*Dead-lettered/);
    const { text: metrics } = await subject.get('/metrics');
    expect(await subject.stop()).toBe(0);
    expect(await rig.cli(`inspect ${rig.topic} 0 1 --json`, settings)).toContain('HTTP 401');
    expect(metrics).toContain(rig.topic);

    expect(subject.stdout + subject.stderr + metrics).not.toMatch(MARKER);
    const kept = await stored(rig);
    expect(kept).toContain(`${rig.group}/${rig.topic}/0/`);
    expect(kept.match(new RegExp(`${rig.group}/[!-~]+`, 'g'))!.join()).not.toMatch(MARKER);
    expect(MARKER.test(kept)).toBe(!encrypted);
    // The records are compressed, so a search for the marker cannot tell whether they are encrypted.
    expect(kept.includes('binary/plain')).toBe(!encrypted);
    expect(kept.includes('before attempt')).toBe(!encrypted);
    expect(kept.includes('offset 0') || kept.includes('offsets 0')).toBe(!encrypted);
    const letters = await rig.deadLetters();
    expect(letters.map(({ value }) => String(value))).toEqual([MARKED[0].value, MARKED[1].value]);
    expect(MARKER.test(letters.map(({ headers }) => headers.slice(1)).join())).toBe(!encrypted);
  });
}

scenario('a codec is refused with a finished bundle that would store errors in the clear', {}, async (rig) => {
  const subject = rig.run({ encrypted: true });
  expect(await subject.ended).toBe(2);
  expect(subject.stderr).toContain('failureConverterPath');
});

scenario(
  'a wrong API key, no client certificate or no TLS is an error that quotes no secret',
  onOwnBroker,
  async (rig) => {
    for (const wrong of [{ apiKey: 'hush-wrong' }, { tls: { ca: pem.ca } }, { tls: undefined, apiKey: undefined }]) {
      const subject = rig.run({ ...secured, ...wrong });
      expect(await subject.ended).toBe(1);
      expect(subject.stderr).toContain(`Temporal at ${gateway.address}`);
      expect(subject.stderr).not.toMatch(MARKER);
    }
  },
);

scenario('a consumer that loses the right to read exits with an error', onOwnBroker, async (rig) => {
  const env = {
    TEMPORAL_API_KEY: API_KEY,
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: pem.ca,
    TEMPORAL_TLS_CLIENT_CERT_PATH: pem.cert,
    TEMPORAL_TLS_CLIENT_KEY_PATH: pem.key,
  };
  const subject = rig.run({ ...secured, tls: undefined, apiKey: undefined, env });
  await rig.send([{}]);
  await rig.settled();
  await deny('READ', rig.topic);
  expect(await subject.ended).toBe(1);
  expect(subject.stderr).toMatch(new RegExp(`ackflow: .*"${rig.topic}".*[Nn]ot authorized`));
});

scenario('two clusters with the same topic and group each have their records handled', onOwnBroker, async (rig) => {
  await createTopic(rig.topic);
  for (const [name, brokers] of Object.entries({ own: rig.brokers, shared: sharedBrokers })) {
    await produce(
      rig.topic,
      range(10).map(() => ({ key: name, value: '{}' })),
      brokers,
    );
    rig.run({ brokers });
  }
  await rig.seen('done', {}, 20);
  for (const key of ['own', 'shared']) expect(ascending(rig.ledger.offsets('begin', { key }))).toEqual(range(10));
});
