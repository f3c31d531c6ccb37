import type { WireReader } from '../../core/wire';

/** A header whose text is decoded once, and only if it is asked for. */
export class Field {
  private decoded?: string;

  constructor(
    readonly name: string,
    readonly bytes: Buffer | null,
    /** Where it was found, name and value together. */
    readonly data: Buffer,
    readonly start: number,
  ) {}

  get text(): string | undefined {
    return (this.decoded ??= this.bytes?.toString());
  }
}

/** From here on, a native call is quicker than a loop. */
const LONG_BYTES = 100;

function isSame({ data: known, start: from }: Field, data: Buffer, start: number, length: number): boolean {
  if (from + length > known.length) return false;
  if (length > LONG_BYTES) return data.compare(known, from, from + length, start, start + length) === 0;
  for (let at = length - 1; at >= 0; at--) if (data[start + at] !== known[from + at]) return false;
  return true;
}

/** Reads records' headers. Neighbouring letters have nearly the same ones, so it reuses those of the last. */
export class FieldReader {
  private last: Field[] = [];

  /** `reader` is at the count of headers. */
  read(reader: WireReader): Field[] {
    const { data } = reader;
    const fields: Field[] = [];
    for (let count = reader.varint(); count > 0; count--) {
      const known = this.last.at(fields.length);
      const start = reader.at;
      const nameLength = Math.max(reader.skipBytes(), 0);
      const nameEnd = reader.at;
      const length = reader.skipBytes();
      // Both parts begin with their length, so equal bytes mean equal parts.
      const hasName = known !== undefined && isSame(known, data, start, nameEnd - start);
      if (hasName && isSame(known, data, start, reader.at - start)) fields.push(known);
      else {
        const name = hasName ? known.name : data.toString('utf8', nameEnd - nameLength, nameEnd);
        fields.push(new Field(name, length < 0 ? null : data.subarray(reader.at - length, reader.at), data, start));
      }
    }
    return (this.last = fields);
  }
}
