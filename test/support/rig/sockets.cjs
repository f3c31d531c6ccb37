// Kafka tells its clients where to connect, so a proxy gets in between only through kafkajs's socketFactory.
const { existsSync, rmSync } = require('node:fs');
const { connect } = require('node:net');
const { join } = require('node:path');

const PRODUCE = 0;
const OFFSET_COMMIT = 8;

module.exports = ({ dir, name, kafkaProxies = {}, kafka }) => {
  if (kafka?.ssl) return undefined;
  const dropCommits = join(dir, `drop-commits-of-${name}`);
  const loseAck = join(dir, 'lose-one-ack');

  return ({ host, port, onConnect }) => {
    const { hostname, port: via } = new URL(`tcp://${kafkaProxies[`${host}:${port}`] ?? `${host}:${port}`}`);
    const socket = connect({ host: hostname, port: Number(via), noDelay: true }, onConnect);
    const write = socket.write.bind(socket);
    // kafkajs writes each request whole: its length, then its type.
    socket.write = (request, ...rest) => {
      const type = request.readInt16BE(4);
      if (type === OFFSET_COMMIT && existsSync(dropCommits)) return true;
      if (type === PRODUCE && existsSync(loseAck)) {
        rmSync(loseAck);
        socket.removeAllListeners('data').once('data', () => socket.destroy(new Error('the answer was lost')));
      }
      return write(request, ...rest);
    };
    return socket;
  };
};
