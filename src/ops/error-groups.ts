const MAX_GROUPS = 200;
/** Any word with a digit in it: an id, a count, a port. Three digits alone are kept, as they are often an HTTP status. */
const PARTICULAR = /\b(?![45]\d\d\b)[a-z_]{0,40}\d[\w-]*/gi;

export interface ErrorGroup {
  name: string;
  /** The first one seen. Messages that differ only in numbers and ids share a group. */
  message: string;
  count: number;
}

/** Counts errors by kind, in bounded memory. */
export class ErrorGroups {
  private readonly groups = new Map<string, ErrorGroup>();

  add({ name, message }: { name: string; message: string }): void {
    let kind = `${name}\n${message.slice(0, 200).replace(PARTICULAR, '#')}`;
    if (!this.groups.has(kind) && this.groups.size >= MAX_GROUPS) [kind, name, message] = ['', 'other errors', ''];
    const group = this.groups.get(kind);
    if (group) group.count++;
    else this.groups.set(kind, { name, message, count: 1 });
  }

  /** The largest first. */
  get all(): ErrorGroup[] {
    return [...this.groups.values()].sort((a, b) => b.count - a.count);
  }
}
