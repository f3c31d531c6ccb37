// Kafka's zigzag varints and the record bodies made of them. A stored batch keeps bodies as Kafka sent them.
import type { Header, Message } from './record';

export const MAX_VARINT_BYTES = 10;

export class WireReader {
  constructor(
    readonly data: Buffer,
    public at = 0,
  ) {}

  varint(): number {
    let byte = this.byte();
    const negative = byte & 1;
    let magnitude = (byte & 0x7f) >> 1;
    for (let scale = 64; byte & 0x80; scale *= 128) {
      byte = this.byte();
      magnitude += (byte & 0x7f) * scale;
    }
    return negative ? -magnitude - 1 : magnitude;
  }

  bytes(): Buffer | null {
    const length = this.skipBytes();
    return length < 0 ? null : this.data.subarray(this.at - length, this.at);
  }

  /** Moves past a field and returns its length, which is negative for null. */
  skipBytes(): number {
    const length = this.varint();
    if (length > 0) this.at += length;
    if (!(this.at <= this.data.length)) throw new RangeError('a field runs past the end of its batch');
    return length;
  }

  message(): Message {
    const key = this.bytes();
    const value = this.bytes();
    const headers: Header[] = [];
    for (let count = this.varint(); count > 0; count--) headers.push([this.bytes()?.toString() ?? '', this.bytes()]);
    return { key, value, headers };
  }

  private byte(): number {
    if (this.at >= this.data.length) throw new RangeError('a number runs past the end of its batch');
    return this.data[this.at++];
  }
}

/** Writes `value` at `at` and returns the position after it. */
export function writeVarint(target: Buffer, at: number, value: number): number {
  let magnitude = value < 0 ? -value - 1 : value;
  let byte = ((magnitude % 64) << 1) | (value < 0 ? 1 : 0);
  for (magnitude = Math.floor(magnitude / 64); magnitude > 0; magnitude = Math.floor(magnitude / 128)) {
    target[at++] = byte | 0x80;
    byte = magnitude % 128;
  }
  target[at] = byte;
  return at + 1;
}

export function varintSize(value: number): number {
  let size = 1;
  for (let magnitude = value < 0 ? -value - 1 : value; magnitude >= 64; magnitude /= 128) size++;
  return size;
}

const fieldSize = (length: number): number => varintSize(length) + length;

function writeField(target: Buffer, at: number, bytes: Buffer | null): number {
  at = writeVarint(target, at, bytes ? bytes.length : -1);
  if (bytes) target.set(bytes, at);
  return at + (bytes?.length ?? 0);
}

export function encodeBody({ key, value, headers }: Message): Buffer {
  let size = fieldSize(key?.length ?? 0) + fieldSize(value?.length ?? 0) + varintSize(headers.length);
  for (const [name, bytes] of headers) size += fieldSize(Buffer.byteLength(name)) + fieldSize(bytes?.length ?? 0);
  const body = Buffer.allocUnsafe(size);
  let at = writeVarint(body, writeField(body, writeField(body, 0, key), value), headers.length);
  for (const [name, bytes] of headers) {
    at = writeVarint(body, at, Buffer.byteLength(name));
    at = writeField(body, at + body.write(name, at), bytes);
  }
  return body;
}
