// A Temporal payload codec that encrypts, with a key that is fit only for tests.
const { createCipheriv, createDecipheriv, randomBytes } = require('node:crypto');
const { Payload } = require('@temporalio/proto').temporal.api.common.v1;

const KEY = Buffer.alloc(32, 7);
const ENCODING = 'binary/encrypted';

function encrypt(payload) {
  const iv = randomBytes(12);
  const cipher = createCipheriv('aes-256-gcm', KEY, iv);
  const body = Buffer.concat([cipher.update(Payload.encode(payload).finish()), cipher.final()]);
  return { metadata: { encoding: Buffer.from(ENCODING) }, data: Buffer.concat([iv, cipher.getAuthTag(), body]) };
}

function decrypt(payload) {
  if (Buffer.from(payload.metadata?.encoding ?? '').toString() !== ENCODING) return payload;
  const data = Buffer.from(payload.data);
  const decipher = createDecipheriv('aes-256-gcm', KEY, data.subarray(0, 12)).setAuthTag(data.subarray(12, 28));
  return Payload.decode(Buffer.concat([decipher.update(data.subarray(28)), decipher.final()]));
}

module.exports = {
  encode: async (payloads) => payloads.map(encrypt),
  decode: async (payloads) => payloads.map(decrypt),
};
