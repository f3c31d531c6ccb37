import { pauseRoutes, resumeRoutes, type PauseChange } from '../ops/pauses';
import { chosenRoutes, type Session } from '../ops/session';
import { confirm, type Confirmable } from './confirm';
import { fullSession, type CommonOptions } from './connect';
import { print, safe, toJson } from './output';

type PauseOptions = CommonOptions & Confirmable & { reason?: string };

async function change(
  options: PauseOptions,
  act: (session: Session, options: PauseOptions) => Promise<PauseChange[]>,
  words: { verb: string; changed: string; unchanged: string },
): Promise<void> {
  const session = await fullSession(options);
  const names = chosenRoutes(session.config, options).map(({ name }) => name);
  await confirm(options, `${words.verb} ${names.join(', ')} in every instance of group ${session.config.group}?`);
  const changes = await act(session, options);
  if (options.json) return print(toJson(changes));
  await print(...changes.map(({ route, changed }) => `${safe(route)} ${changed ? words.changed : words.unchanged}`));
}

export const pause = (options: PauseOptions): Promise<void> =>
  change(options, pauseRoutes, {
    verb: 'Pause',
    changed: 'is paused. Instances notice within 2 s, and let running handlers finish.',
    unchanged: 'was paused already.',
  });

export const resume = (options: PauseOptions): Promise<void> =>
  change(options, resumeRoutes, { verb: 'Resume', changed: 'is resumed.', unchanged: 'was not paused.' });
