import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { cached, type Download, type FetchOptions } from './cache';
import { findJava } from './java';
import { fetchJars } from './maven';
import { freePort, LOOPBACK } from './ports';
import { startServer, type ServerControls } from './server';

const VERSION = '2.57.0';
const TITLE = `ActiveMQ Artemis ${VERSION}`;
const ARTIFACTS = [
  `org.apache.artemis:artemis-jakarta-server:${VERSION}`,
  `org.apache.artemis:artemis-amqp-protocol:${VERSION}`,
  'org.slf4j:slf4j-simple:2.0.17',
];

const download: Download = {
  name: `artemis-${VERSION}`,
  title: TITLE,
  fetch: (target, scratch) => fetchJars(TITLE, ARTIFACTS, target, scratch),
};

/** Its arguments are the acceptor's URL, then a user and a password if it is to ask for a login. */
const BROKER = `
import java.util.Set;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.security.*;
import org.apache.activemq.artemis.core.server.*;
import org.apache.activemq.artemis.spi.core.security.ActiveMQSecurityManager;

public class Broker {
  public static void main(String[] args) throws Exception {
    var config = new ConfigurationImpl();
    config.setBrokerInstance(new java.io.File("."));
    // Without the -1, a fairly full disk blocks producers.
    config.setJournalType(JournalType.NIO).setMaxDiskUsage(-1).setJMXManagementEnabled(false);
    config.setSecurityEnabled(args.length > 1).addAcceptorConfiguration("amqp", args[0]);
    ActiveMQServers.newActiveMQServer(config, null, new ActiveMQSecurityManager() {
      public boolean validateUser(String user, String password) {
        return args[1].equals(user) && args[2].equals(password);
      }
      public boolean validateUserAndRole(String user, String password, Set<Role> roles, CheckType check) {
        return validateUser(user, password);
      }
    }).start();
    Thread.currentThread().join();
  }
}`;

export interface ArtemisOptions extends FetchOptions {
  /** The only login that it accepts. By default it asks for none. */
  login?: { username: string; password: string };
  /** Use Java's optimising compiler, which makes it slower to start and faster after that. */
  optimise?: boolean;
  /** Serve TLS with this PKCS #12 key store. */
  keyStore?: { path: string; password: string };
}

export interface LocalArtemis extends ServerControls {
  /** Such as `amqp://127.0.0.1:5672`. A queue is created when it is first used. */
  url: string;
}

/** Starts a throw-away broker that speaks AMQP 1.0. It is run from source, which takes a JDK. */
export async function startArtemis(options: ArtemisOptions = {}): Promise<LocalArtemis> {
  const { login, keyStore } = options;
  const java = await findJava(TITLE);
  const jars = join(await cached(download, options), '*');
  const port = await freePort();
  const tls = keyStore ? `;sslEnabled=true;keyStorePath=${keyStore.path};keyStorePassword=${keyStore.password}` : '';
  const controls = await startServer({
    name: 'Artemis',
    command: java,
    args: [
      ...['-cp', jars, '-Xmx512m', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'],
      ...(options.optimise ? [] : ['-XX:TieredStopAtLevel=1']),
      ...['Broker.java', `tcp://${LOOPBACK}:${port}?protocols=AMQP${tls}`],
      ...(login ? [login.username, login.password] : []),
    ],
    prepare: (scratch) => writeFile(join(scratch.dir, 'Broker.java'), BROKER),
    // It listens only once its journal is loaded.
    async probe() {
      const socket = connect(port, LOOPBACK);
      await once(socket, 'connect').finally(() => socket.destroy());
    },
  });
  return { url: `${keyStore ? 'amqps' : 'amqp'}://${LOOPBACK}:${port}`, ...controls };
}
