import { serve } from '../support/serve';

/** A status to answer with, or `silence`: do the work, and never answer. */
export type Mishap = number | 'silence' | undefined;

/** The shop's API and a chat webhook. `mishaps` lists, for each path, what befalls its calls in turn. */
export async function startFakeShop(mishaps: Record<string, Mishap[]> = {}) {
  const effects = new Map<string, { id: string; voided: boolean }>();
  const chat: string[] = [];
  const server = await serve(({ url = '', headers }, text) => {
    const [path, key, body] = [url.slice(1), String(headers['idempotency-key']), JSON.parse(text || '{}')];
    const mishap = mishaps[path]?.shift();
    if (typeof mishap === 'number') return { status: mishap, headers: { 'retry-after': '3' } };
    if (path === 'ship' && body.address === 'nowhere') return { status: 422 };
    if (path === 'chat') chat.push(body.text);
    else if (path === 'void') Object.assign(effects.get(body.key) ?? {}, { voided: true });
    else if (!effects.has(key)) effects.set(key, { id: `${path}-${effects.size + 1}`, voided: false });
    return mishap === 'silence' ? undefined : { json: { id: effects.get(key)?.id } };
  });
  return { ...server, chat, effects: () => [...effects.values()] };
}
