export { startTestKit, type TestKit, type TestKitOptions } from './kit/kit';
export type {
  DeliverOptions,
  Delivery,
  Published,
  RunOptions,
  TestAttempt,
  TestDeadLetter,
  TestRecord,
} from './kit/types';
