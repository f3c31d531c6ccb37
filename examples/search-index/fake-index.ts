import { serve } from '../support/serve';

/** A bulk API with external versions. `refuse` may give an item a status in place of writing it. */
export async function startFakeIndex(refuse: (action: string, id: string) => number | false = () => false) {
  const index = { isDown: false, documents: new Map<string, unknown>(), writes: [] as string[], requests: 0 };
  const versions = new Map<string, number>();

  function write(action: string, { _id: id, version }: { _id: string; version: number }, document: unknown): number {
    if (version <= (versions.get(id) ?? -1)) return 409;
    versions.set(id, version);
    index.writes.push(`${action} ${id}`);
    if (action === 'delete') return index.documents.delete(id) ? 200 : 404;
    index.documents.set(id, document);
    return 201;
  }

  const server = await serve((_, body) => {
    index.requests++;
    if (index.isDown) return { status: 503 };
    const lines = body.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
    const items = [];
    for (let line; (line = lines.shift());) {
      const [action] = Object.keys(line);
      const document = action === 'index' ? lines.shift() : undefined;
      items.push({ [action]: { status: refuse(action, line[action]._id) || write(action, line[action], document) } });
    }
    return { json: { items } };
  });
  return Object.assign(index, server);
}
