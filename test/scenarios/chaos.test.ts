import { KINDS } from '../chaos/faults';
import { MUTANTS, runMutant } from '../chaos/mutants';
import { runChaos, withOwnServers } from '../chaos/run';
import { brokers, temporalAddress } from '../support/servers';

const TIMEOUT_MS = 480_000;

test.concurrent(
  'every promise holds through one fault of each kind, on three brokers',
  async () => {
    const plan = { seed: 1, records: 8000, faults: Object.keys(KINDS).length };
    const { broken, figures } = await withOwnServers((servers) => runChaos(plan, servers));
    expect(broken).toEqual({});
    expect(figures.records).toBeGreaterThanOrEqual(plan.records);
    // A termination or a cancellation can find no workflow open.
    expect(figures.faults).toBeGreaterThanOrEqual(plan.faults - 2);
  },
  TIMEOUT_MS,
);

test.concurrent.each(MUTANTS)(
  'the checker catches a build that is $name',
  async (mutant) => {
    const { broken } = await runMutant(mutant, { brokers, temporalAddress });
    expect(Object.keys(broken)).toContain(`${mutant.breaks}`);
  },
  TIMEOUT_MS,
);
