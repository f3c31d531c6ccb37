// A broker of its own, with TLS, SASL and ACLs.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect as connectTls } from 'node:tls';
import { inspect, promisify } from 'node:util';
import {
  AclOperationTypes,
  AclPermissionTypes,
  AclResourceTypes,
  ResourcePatternTypes,
  type SASLOptions,
} from 'kafkajs';
import type { Logger } from '../../src/core/logger';
import { freePort } from '../../src/dev/ports';
import { connectKafka, type Claim, type KafkaClient, type KafkaOptions } from '../../src/kafka/client';
import { committedOffsets, createTopic, readPartition, withAdmin } from '../support/kafka';
import { startCluster, type KafkaNode } from '../support/kafka-peers/cluster';
import { startJavaClient } from '../support/kafka-peers/java';
import { unique } from '../support/servers';
import { until } from '../support/wait';

const MECHANISMS = ['plain', 'scram-sha-256', 'scram-sha-512'] as const;
const PASSWORD = 'hush,hush=ok'; // SCRAM escapes the comma and the equals sign in names, but not in passwords
const PLAIN_PASSWORD = 'hush-plain';
const message = { key: Buffer.from('hush-key'), value: Buffer.from('hush-value'), headers: [] };

const logged: unknown[] = [];
const log = (...line: unknown[]) => void logged.push(line);
const logger: Logger = { debug: log, info: log, warn: log, error: log, child: () => logger };

let dir: string;
let broker: KafkaNode;
let secure: { brokers: string[]; ssl: { ca: string } };
const clients: KafkaClient[] = [];

beforeAll(async () => {
  dir = await mkdtemp(join(tmpdir(), 'ackflow-tls-'));
  const [key, certificate] = [join(dir, 'key.pem'), join(dir, 'certificate.pem')];
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1';
  await promisify(execFile)('openssl', [...request.split(' '), '-keyout', key, '-out', certificate]);
  const oneLine = async (path: string) => (await readFile(path, 'utf8')).replaceAll('\n', ' ');
  const address = `127.0.0.1:${await freePort()}`;
  secure = { brokers: [address], ssl: { ca: await readFile(certificate, 'utf8') } };

  const login = (module: string) => `org.apache.kafka.common.security.${module} required`;
  [broker] = await startCluster({
    listener: `SASL_SSL://${address}`,
    settings: {
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.key': await oneLine(key),
      'ssl.keystore.certificate.chain': await oneLine(certificate),
      'sasl.enabled.mechanisms': MECHANISMS.join(',').toUpperCase(),
      'listener.name.sasl_ssl.plain.sasl.jaas.config': `${login('plain.PlainLoginModule')} user_app="${PLAIN_PASSWORD}";`,
      'listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config': `${login('scram.ScramLoginModule')};`,
      'listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config': `${login('scram.ScramLoginModule')};`,
      'connections.max.reauth.ms': 20_000,
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'super.users': 'User:ANONYMOUS', // the plain listener, which sets the scene
    },
  });
  const java = await startJavaClient(broker.brokers);
  for (const bits of [256, 512]) await java.run('scram', 'app', `SCRAM-SHA-${bits}`, PASSWORD);
  await java.stop();
});

afterAll(async () => {
  await Promise.all(clients.map((kafka) => kafka.close()));
  await broker?.stop();
  await rm(dir, { recursive: true, force: true });
});

function credentials(
  mechanism: (typeof MECHANISMS)[number],
  password = mechanism === 'plain' ? PLAIN_PASSWORD : PASSWORD,
) {
  // Frozen, since kafkajs writes to the object it is given.
  return Object.freeze({ mechanism, username: 'app', password }) as SASLOptions;
}

async function connect(options: Partial<KafkaOptions> = {}) {
  const kafka = await connectKafka(
    { ...secure, sasl: credentials('plain'), reauthenticationThreshold: 18_500, ...options },
    logger,
  );
  clients.push(kafka);
  return kafka;
}

async function allow(type: 'TOPIC' | 'GROUP', resourceName: string, ...operations: (keyof typeof AclOperationTypes)[]) {
  const acl = operations.map((operation) => ({
    resourceType: AclResourceTypes[type],
    resourceName,
    resourcePatternType: ResourcePatternTypes.LITERAL,
    principal: 'User:app',
    host: '*',
    operation: AclOperationTypes[operation],
    permissionType: AclPermissionTypes.ALLOW,
  }));
  await withAdmin(async (admin) => {
    await admin.createAcls({ acl });
    await until(async () => (await admin.describeAcls(acl.at(-1)!)).resources.length > 0);
  }, broker.brokers);
}

test.concurrent('a session that the broker limits is renewed without a failure', async () => {
  const topic = unique('renewed');
  await allow('TOPIC', topic, 'CREATE', 'WRITE');
  let [logins, sockets] = [0, 0];
  const kafka = await connect({
    socketFactory({ host, port, ssl, onConnect }) {
      sockets++;
      const socket = connectTls({ host, port, ...ssl }, onConnect);
      const write = socket.write.bind(socket);
      socket.write = (request: Buffer) => {
        if (request.includes(PLAIN_PASSWORD)) logins++;
        return write(request);
      };
      return socket;
    },
  });
  await kafka.createTopic(topic, {});
  await until(async () => {
    await Promise.all([kafka.publish(topic, [message]), kafka.publish(topic, [message])]);
    return logins >= sockets + 2;
  });
  expect(sockets).toBe(2); // one to look up, one to write
});

test.concurrent.each(MECHANISMS)(
  'everything works over TLS with SASL %s and only the documented ACLs',
  async (mechanism) => {
    const name = unique('allowed');
    await Promise.all([allow('TOPIC', name, 'READ', 'WRITE', 'CREATE'), allow('GROUP', name, 'READ')]);
    const kafka = await connect({ sasl: credentials(mechanism) });
    await kafka.createTopic(name, {});
    await kafka.publish(name, [message]);
    expect(await readPartition(kafka, name, 0)).toMatchObject([message]);
    expect(await kafka.describeTopic(name)).toMatchObject({ partitions: 1, config: undefined });
    await allow('TOPIC', name, 'DESCRIBE_CONFIGS');
    expect(await kafka.describeTopic(name)).toMatchObject({ config: { compacted: false } });

    const claims: Claim[] = [];
    const member = kafka.join({
      group: name,
      topics: async () => [name],
      own: async (claim) => void claims.push(claim),
    });
    await (await until(() => claims[0])).commit(1, '');
    expect(await kafka.committed(name, name, 0)).toEqual({ offset: 1, metadata: '' });
    await member.leave();
    expect(await committedOffsets(name, name, broker.brokers)).toEqual([1]);
  },
);

test.concurrent.each(MECHANISMS)(
  'a wrong %s password fails without a retry, in words that do not hold it',
  async (mechanism) => {
    const error = await connect({ sasl: credentials(mechanism, 'hush-wrong') }).catch((error: Error) => error);
    expect(error).toMatchObject({ type: 'SASL_AUTHENTICATION_FAILED', retriable: false });
    expect(String(error)).toMatch(/Cannot connect to Kafka at 127\.0\.0\.1:\d+.*authentication failed/);
    expect(inspect(error)).not.toContain('hush');
  },
);

test.concurrent('a missing permission is an error that names the topic or group, not an endless retry', async () => {
  const [hidden, visible] = [unique('hidden'), unique('visible')];
  await Promise.all([createTopic(visible, {}, broker.brokers), allow('TOPIC', visible, 'DESCRIBE')]);
  const kafka = await connect();
  const joining = (topic: string) => kafka.join({ group: 'denied', topics: async () => [topic], own: jest.fn() }).done;
  const denied = (name: string) => new RegExp(`"${name}".*AUTHORIZATION_FAILED`);

  await expect(kafka.createTopic(hidden, {})).rejects.toThrow(denied(hidden));
  await expect(kafka.publish(visible, [message])).rejects.toThrow(denied(visible));
  await expect(kafka.read(visible, 0, 0).wait(new AbortController().signal, 60_000)).rejects.toThrow(denied(visible));
  await expect(joining(hidden)).rejects.toThrow(denied(hidden));
  await expect(joining(visible)).rejects.toThrow(denied('denied'));
  await expect(kafka.createTopic(visible, {})).resolves.toBeUndefined();
});

test.concurrent('settings that do not match the listener are pointed out', async () => {
  const mismatch = /do kafka\.ssl and kafka\.sasl match the listener/;
  await Promise.all([
    expect(connect({ ssl: true })).rejects.toThrow(/self.signed certificate/),
    expect(connect({ ssl: false })).rejects.toThrow(mismatch),
    expect(connect({ sasl: undefined })).rejects.toThrow(mismatch),
    expect(connect({ brokers: broker.brokers })).rejects.toThrow(mismatch),
    expect(connect({ brokers: broker.brokers, ssl: false })).rejects.toThrow(mismatch),
    expect(connect({ brokers: ['kafka://app:hush@127.0.0.1:1'] })).rejects.toThrow(
      'Cannot connect to Kafka: kafka.brokers is ["***@127.0.0.1:1"], not a list of "host:port"',
    ),
  ]);
});

test.concurrent('an address that is not Kafka is an error, and is passed over if another broker answers', async () => {
  const server = createServer((socket) =>
    socket
      .on('error', () => undefined)
      .resume()
      .end(Buffer.alloc(6)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const plain = { ssl: false, sasl: undefined };
  try {
    await expect(connect({ ...plain, brokers: [address] })).rejects.toThrow(/not in Kafka's protocol/);
    await connect({ ...plain, brokers: async () => [address, ...broker.brokers] });
  } finally {
    server.close();
  }
});

describe('after all that', () => {
  test('no log line holds a password, a key or a value', () => {
    expect(logged.length).toBeGreaterThan(0);
    expect(inspect(logged, { depth: null, maxArrayLength: null })).not.toMatch(/hush|68 75 73 68/);
  });
});
