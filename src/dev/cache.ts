import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import envPaths from 'env-paths';
import { Scratch } from './scratch';

const PROGRESS_EVERY_MS = 5000;

export interface FetchOptions {
  /** Gets a line of text now and then while something is downloaded. The default writes it to stderr. */
  onProgress?: (message: string) => void;
}

export interface Download {
  /** The folder's name in the cache. It must change whenever the content should. */
  name: string;
  /** What a person calls it. */
  title: string;
  /** Creates the folder `target`, with the content. */
  fetch(target: string, scratch: Scratch): Promise<void>;
}

function cachePath(name: string): string {
  return resolve(process.env.ACKFLOW_CACHE || envPaths('ackflow', { suffix: '' }).cache, name);
}

/** The download's folder. It appears by one rename, so an interrupted or concurrent fetch never leaves half of it. */
export async function cached(download: Download, { onProgress = toStderr }: FetchOptions): Promise<string> {
  const dir = cachePath(download.name);
  if (existsSync(dir)) return dir;

  onProgress(`Fetching ${download.title}, once, into ${dir}`);
  await mkdir(cachePath('.'), { recursive: true });
  const scratch = new Scratch(cachePath('.fetching-'));
  const began = Date.now();
  const elapsed = (): string => `${Math.round((Date.now() - began) / 1000)} s`;
  const ticker = setInterval(() => onProgress(`Still fetching ${download.title} (${elapsed()})`), PROGRESS_EVERY_MS);
  try {
    const target = join(scratch.dir, 'content');
    await download.fetch(target, scratch);
    await rename(target, dir).catch((error: unknown) => {
      if (!existsSync(dir)) throw error; // Otherwise another process finished first, with the same content.
    });
  } finally {
    clearInterval(ticker);
    await scratch.remove();
  }
  onProgress(`Fetched ${download.title} in ${elapsed()}`);
  return dir;
}

function toStderr(message: string): void {
  process.stderr.write(`${message}\n`);
}
