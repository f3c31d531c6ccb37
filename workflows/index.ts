export { ackflowDelivery } from './delivery';
export { ackflowPause } from './pause';
export { ackflowRedrive } from './redrive';
