// The fixed-width, big-endian fields of Kafka's requests and responses.

export function checkOffset(offset: number): number {
  if (Number.isSafeInteger(offset) && offset >= 0) return offset;
  throw new RangeError(`An offset must be a whole number from 0 to 2^53 - 1, not ${offset}.`);
}

export function int16(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(2);
  bytes.writeInt16BE(value);
  return bytes;
}

export function int32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeInt32BE(value);
  return bytes;
}

export const string = (text: string): Buffer => Buffer.concat([int16(Buffer.byteLength(text)), Buffer.from(text)]);

export class FieldReader {
  private at = 0;

  constructor(private readonly data: Buffer) {}

  int16(): number {
    return this.data.readInt16BE(this.advance(2));
  }

  int32(): number {
    return this.data.readInt32BE(this.advance(4));
  }

  int64(): bigint {
    return this.data.readBigInt64BE(this.advance(8));
  }

  unsignedVarint(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.data[this.advance(1)];
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
  }

  take(length: number): Buffer {
    return this.data.subarray(this.advance(length), this.at);
  }

  /** A null array reads as an empty one. */
  array<T>(item: () => T): T[] {
    const items: T[] = [];
    for (let left = this.int32(); left > 0; left--) items.push(item());
    return items;
  }

  skip(length: number): this {
    this.advance(length);
    return this;
  }

  skipCompactString(): this {
    return this.skip(Math.max(this.unsignedVarint() - 1, 0));
  }

  skipTags(): this {
    for (let left = this.unsignedVarint(); left > 0; left--) {
      this.unsignedVarint();
      this.skip(this.unsignedVarint());
    }
    return this;
  }

  /** Returns where the field starts. */
  private advance(length: number): number {
    if (length < 0 || this.at + length > this.data.length)
      throw new RangeError('a field runs past the end of its data');
    return (this.at += length) - length;
  }
}
