/** Closes a workflow that a test has left open. */
export const END_SIGNAL = 'ackflowKitEnd';

/** How a workflow stood when it last ran. */
export interface Sighting {
  isClosed: boolean;
  /** An activity is under way, so time cannot skip. */
  isBusy: boolean;
  /** Its next timer, on the server's clock. */
  wakesAt?: number;
  /** The number that the kit gave the latest signal that has arrived. */
  lastSignal: number;
}
