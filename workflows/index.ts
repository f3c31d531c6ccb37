export { ackflowDelivery } from './delivery';
