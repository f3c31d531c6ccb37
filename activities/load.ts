import { STATE_BYTES, type Outcome } from '../workflows/protocol';
import type { Notes } from './notes';

/** About how much a round adds to what its workflow must carry. A full round starts nothing more. */
export class Load {
  private bytes = 0;
  private lastVerdict?: string;

  constructor(private roomForOutputs: number) {}

  get isFull(): boolean {
    return this.bytes >= STATE_BYTES;
  }

  add(bytes: number): void {
    this.bytes += bytes;
  }

  /** False if the workflow has no room for an output of this size. */
  addOutput(bytes: number): boolean {
    if (bytes > this.roomForOutputs) return false;
    this.roomForOutputs -= bytes;
    this.add(bytes);
    return true;
  }

  /** Records with one verdict share it in the workflow. */
  addFailure({ next }: Outcome): void {
    const { message, stack = '' } = (next?.notes as Notes | undefined)?.verdict?.error ?? {};
    if (message !== undefined && message !== this.lastVerdict) this.add(message.length + stack.length);
    this.lastVerdict = message;
  }
}
