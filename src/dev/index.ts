export { startArtemis, type ArtemisOptions, type LocalArtemis } from './artemis';
export type { FetchOptions } from './cache';
export { startKafka, type KafkaOptions, type LocalKafka } from './kafka';
export { startLocalServers, type LocalServers, type LocalServersOptions } from './local-servers';
export type { ServerControls } from './server';
export { startTemporal, type LocalTemporal, type TemporalOptions } from './temporal';
export { timeSkippingServerPath } from './time-skipping';
