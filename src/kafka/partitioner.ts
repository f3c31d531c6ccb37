const SEED = 0x9747b28c;
const MIX = 0x5bd1e995;

/** Where Java's producer would put this key: MurmurHash2, without the sign bit. */
export function partitionForKey(key: Buffer, partitions: number): number {
  const tail = key.length % 4;
  let hash = SEED ^ key.length;
  for (let at = 0; at < key.length - tail; at += 4) {
    const word = Math.imul(key.readInt32LE(at), MIX);
    hash = Math.imul(hash, MIX) ^ Math.imul(word ^ (word >>> 24), MIX);
  }
  if (tail) hash = Math.imul(hash ^ key.readUIntLE(key.length - tail, tail), MIX);
  hash = Math.imul(hash ^ (hash >>> 13), MIX);
  return ((hash ^ (hash >>> 15)) & 0x7fffffff) % partitions;
}
