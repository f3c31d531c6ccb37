const MAX_GROUPS = 200;
/** Any word with a digit in it: an id, a count, a port. What looks like an HTTP status is kept. */
const PARTICULAR =
  /\b(?!(?<=^|(?:http|http\/[\d.]{1,3}|status|code|error|answered|returned|responded with)\W{1,3})[45]\d\d\b)[a-z_]{0,40}\d[\w-]*/gi;

export interface ErrorGroup {
  name: string;
  /** The first one seen. Messages that differ only in numbers and ids share a group. */
  message: string;
  count: number;
}

/** Counts errors by kind, in bounded memory. */
export class ErrorGroups {
  private readonly groups = new Map<string, ErrorGroup>();
  private last?: { message: string; name: string; group: ErrorGroup };

  add({ name, message }: { name: string; message: string }): void {
    if (this.last?.message !== message || this.last.name !== name)
      this.last = { name, message, group: this.groupOf(name, message) };
    this.last.group.count++;
  }

  /** The largest first. */
  get all(): ErrorGroup[] {
    return [...this.groups.values()].sort((a, b) => b.count - a.count);
  }

  private groupOf(name: string, message: string): ErrorGroup {
    let kind = `${name}\n${message.slice(0, 200).replace(PARTICULAR, '#')}`;
    if (!this.groups.has(kind) && this.groups.size >= MAX_GROUPS) [kind, name, message] = ['', 'other errors', ''];
    if (!this.groups.has(kind)) this.groups.set(kind, { name, message, count: 0 });
    return this.groups.get(kind)!;
  }
}
