// One stretch of a redrive, partition by partition. A dry run is the same walk with nothing started.
import type { RedriveProgress } from '../../../workflows/operations';
import type { Logger } from '../../core/logger';
import type { CheckedRoute } from '../../core/route-check';
import { routeOf, usesKafka } from '../../core/topics';
import type { LocalWorker } from '../../runtime/chain';
import type { LinkWatcher } from '../../temporal/link-watcher';
import { chainOf } from '../chains';
import { RedriveLog } from '../letters/redrive-log';
import { partitionsOf, type Session } from '../session';
import { Catalogue } from './catalogue';
import { Feeder, settleClaims, type Job } from './feeder';
import { Judge } from './judge';
import { leave, type RedriveOrder } from './order';
import { nextStretch, type Stretch } from './stretch';

export interface FeedServices extends Session {
  links: LinkWatcher;
  worker: LocalWorker;
  logger: Logger;
  isPaused(route: CheckedRoute): boolean;
}

type Part = Stretch['partitions'][number];

/** `deal` returns false if the stretch has gone stale, and must be read again from `progress.after`. */
async function walkStretch(
  session: Session,
  catalogue: Catalogue,
  { order, log, progress }: Pick<Job, 'order' | 'log' | 'progress'>,
  deal: (lane: Pick<Job, 'chain' | 'judge' | 'route' | 'candidates'>) => boolean | Promise<boolean>,
  local?: FeedServices,
): Promise<void> {
  const { routes, group } = session.config;
  const { partitions, orphans, isLast } = await nextStretch(catalogue, order, log, progress.after);
  if (orphans.first && !progress.left.noOrigin) {
    leave(progress, orphans.first, 'noOrigin');
    progress.left.noOrigin = orphans.count;
  }
  const dealWith = async (part: Part): Promise<boolean> => {
    const { topic, partition, candidates } = part;
    const route = routeOf(routes, group, topic);
    const exists = route && partition < (await partitionsOf(session.kafka, [topic])).length;
    const { chain } = exists ? await chainOf(session, part, local) : {};
    if (!route || !chain) {
      for (const candidate of candidates) leave(progress, candidate, route ? 'notRunning' : 'noRoute');
      progress.after = { topic, partition, offset: candidates.at(-1)!.offset };
      return true;
    }
    const judge = new Judge(session.kafka, { ...part, unresolved: catalogue.unresolved(chain, log) }, route, order);
    try {
      await judge.readUpTo(chain.offset);
      return await deal({ chain, judge, route, candidates });
    } finally {
      judge.close();
    }
  };
  const isFull = (): boolean => progress.redriven >= (order.limit ?? Infinity);
  for (const part of partitions) {
    if (isFull()) break;
    if (!(await dealWith(part))) return;
    for (const candidate of part.candidates) if (candidate.hidesAnother) leave(progress, candidate, 'samePlace');
  }
  progress.done = isLast || isFull();
}

export async function feedStretch(
  services: FeedServices,
  catalogue: Catalogue,
  order: RedriveOrder,
  before: RedriveProgress,
  signal: AbortSignal,
): Promise<RedriveProgress> {
  if (order.format !== 1) throw new Error('A newer release of ackflow started this redrive. Upgrade this worker.');
  // Counted from the log, if there is one, so that it is right after a crash too.
  const progress = { ...before, redriven: usesKafka(services.config) ? 0 : before.redriven };
  const ownClaims = new Set<string>();
  let foreignClaims = 0;
  const log = new RedriveLog(services, ({ claim, records }) => {
    if (ownClaims.delete(claim)) return;
    foreignClaims++;
    if (claim.startsWith(`${order.id}.`)) progress.redriven += records;
  });
  try {
    await log.create();
    await settleClaims(services, log);
    const known = foreignClaims;
    const job = { order, log, progress, signal, ownClaims, isStale: () => foreignClaims > known };
    await walkStretch(services, catalogue, job, (lane) => new Feeder(services, { ...job, ...lane }).run(), services);
  } finally {
    log.close();
  }
  const { id, by } = order;
  if (progress.done) services.logger.info({ id, by, redriven: progress.redriven, left: progress.left }, 'Redriven');
  return progress;
}

export async function rehearse(session: Session, order: RedriveOrder): Promise<RedriveProgress> {
  const progress: RedriveProgress = { redriven: 0, left: {}, examples: [], done: false };
  const log = await RedriveLog.read(session);
  const catalogue = new Catalogue(session, order);
  while (!progress.done) {
    await walkStretch(session, catalogue, { order, log, progress }, ({ judge, candidates }) => {
      for (const candidate of candidates) {
        if (progress.redriven === order.limit) break;
        const objection = judge.objectionTo(candidate);
        if (objection) leave(progress, candidate, objection.why, objection.supersededBy);
        else progress.redriven++;
      }
      const { topic, partition, offset } = candidates.at(-1)!;
      progress.after = { topic, partition, offset };
      return true;
    });
  }
  return progress;
}
