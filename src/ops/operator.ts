import { hostname, userInfo } from 'node:os';

/** Who is at the keyboard, as far as this machine knows. It is a courtesy to colleagues, and proves nothing. */
export function operatorName(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container's user often has no entry in /etc/passwd.
    return `uid ${process.getuid?.()}@${hostname()}`;
  }
}
