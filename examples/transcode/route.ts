import { execFile } from 'node:child_process';
import { mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { route } from 'ackflow';
import { z } from 'zod';

const SEGMENT_SECONDS = 300;

/** The id becomes part of a path, so it is kept to harmless characters. */
const Upload = z.object({ id: z.string().regex(/^\w[\w-]{0,63}$/), seconds: z.number().positive().max(86_400) });

export interface Setup {
  /** Shared by every worker. It holds `ID.mp4`, and gets a folder `ID` of segments. */
  folder: string;
  /** ffmpeg, or a command that takes its arguments. */
  command?: string[];
}

export function transcoder({ folder, command: [program, ...own] = ['ffmpeg'] }: Setup) {
  return route({
    topic: 'uploads',
    schema: Upload,
    batch: 1,
    concurrency: 2,
    timeout: '3h',
    retry: { delays: ['5s', '10m'] },
    // The rest of a backlog waits in Kafka.
    maxUnfinished: { workflows: 10 },
    output: 'videos',
  }).handle(async ({ id, seconds }, { resumeFrom, checkpoint, signal, log }) => {
    const segments = Math.ceil(seconds / SEGMENT_SECONDS);
    await mkdir(join(folder, id), { recursive: true });
    for (let segment = Number(resumeFrom ?? 0); segment < segments; segment++) {
      // Written under a name of its own, so that an encoder that outlives its attempt spoils nothing.
      const draft = join(folder, id, `draft-${crypto.randomUUID()}.ts`);
      const span = ['-ss', `${segment * SEGMENT_SECONDS}`, '-t', `${SEGMENT_SECONDS}`];
      const options = ['-nostdin', '-loglevel', 'error', ...span, '-i', join(folder, `${id}.mp4`), draft];
      // The signal kills the child on a timeout, a cancellation or a deploy.
      await promisify(execFile)(program, [...own, ...options], { signal });
      await rename(draft, join(folder, id, `${segment}.ts`));
      checkpoint(segment + 1);
      log.info({ segment, segments }, 'Encoded');
    }
    return { id, segments };
  });
}
