export { ackflowDelivery } from './delivery';
export { ackflowPause } from './pause';
export { ackflowPosition } from './position';
export { ackflowRedrive } from './redrive';
