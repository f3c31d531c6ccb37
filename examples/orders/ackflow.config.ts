import { defineConfig } from 'ackflow';
import { orders } from './orders';

// The servers are those of KAFKA_BROKERS and TEMPORAL_ADDRESS, or else on localhost.
export default defineConfig({ group: 'billing', routes: [orders()] });
