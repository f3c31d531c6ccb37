import { PermanentError, RetryLaterError, type HandlerContext } from 'ackflow';

export type Shop = ReturnType<typeof shopAt>;

/** A client for the shop's API, which says by its errors what a retry can mend. */
export function shopAt(url: string) {
  return async (path: string, body: object, { idempotencyKey, signal }: HandlerContext): Promise<{ id: string }> => {
    const response = await fetch(`${url}/${path}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'idempotency-key': idempotencyKey },
      body: JSON.stringify(body),
      signal,
    });
    const text = await response.text();
    if (response.ok) return JSON.parse(text);
    const message = `${path} answered ${response.status}`;
    if (response.status === 429) throw new RetryLaterError(message, { after: response.headers.get('retry-after') });
    // Not every 4xx: a 401 or a 404 is about the deployment, and would fail every order alike.
    throw [402, 422].includes(response.status) ? new PermanentError(message) : new Error(message);
  };
}
