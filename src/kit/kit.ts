import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { fromEnvironment } from '../core/config';
import type { Route } from '../core/route';
import { KitDelivery } from './delivery';
import { openStage } from './stage';
import type { DeliverOptions, Delivery, TestRecord } from './types';

export interface TestKitOptions {
  /** The time-skipping server's executable. ACKFLOW_TEST_SERVER, else Temporal's SDK downloads it. */
  serverPath?: string;
}

export interface TestKit {
  /**
   * Runs the records through the route as one workflow, skipping every wait, until they have finished or are held.
   * It ends the kit's previous delivery.
   */
  deliver(route: Route, records: readonly TestRecord[], options?: DeliverOptions): Promise<Delivery>;
  /** For reading a delivery's history. */
  readonly client: Client;
  close(): Promise<void>;
}

/** Starts a server and bundles the workflow, which takes seconds: start one kit for each test file. */
export async function startTestKit({ serverPath }: TestKitOptions = {}): Promise<TestKit> {
  const stage = await openStage(serverPath ?? fromEnvironment('ACKFLOW_TEST_SERVER'));
  const inTurn = pLimit(1);
  let current: KitDelivery | undefined;
  let closing: Promise<void> | undefined;
  return {
    client: stage.client,
    async deliver(route, records, options = {}) {
      if (closing) throw new Error('The kit is closed.');
      const delivery = new KitDelivery(stage, route, records, options);
      await inTurn(async () => {
        await current?.end();
        current = undefined;
        await delivery.start();
        current = delivery;
      });
      await delivery.resume(options);
      return delivery;
    },
    close: () => (closing ??= inTurn(async () => current?.end()).finally(() => stage.close())),
  };
}
