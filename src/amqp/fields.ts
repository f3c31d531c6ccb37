// Which header holds each of an AMQP message's own fields. Records are stored with these names, so they must not change.
import { AMQP } from '../core/queues';
import { SECTIONS } from './encoding';

export const HEADER = SECTIONS['amqp:header:list'];
export const ANNOTATIONS = SECTIONS['amqp:message-annotations:map'];
export const PROPERTIES = SECTIONS['amqp:properties:list'];
export const APPLICATION_PROPERTIES = SECTIONS['amqp:application-properties:map'];
export const DATA = SECTIONS['amqp:data:binary'];
export const VALUE = SECTIONS['amqp:amqp-value:*'];
export const isBody = ({ code }: { code: number }): boolean => code >= DATA && code <= VALUE;

export interface Field {
  name: string;
  section: number;
  /** Its place in the section's list. */
  at: number;
  /** The first is the usual one. */
  types: string[];
}

const ID = ['string', 'uuid', 'ulong', 'binary'];
const property = (at: number, name: string, types: string[]): Field => ({ name, section: PROPERTIES, at, types });

export const GROUP_ID_AT = 10;
export const CREATION_TIME = 'amqp.creation-time';

/** Left out are those that describe one hop: `to`, `user-id`, `ttl` and the count of deliveries. */
export const FIELDS: Field[] = [
  property(0, AMQP.messageId, ID),
  property(3, 'amqp.subject', ['string']),
  property(4, 'amqp.reply-to', ['string']),
  property(5, 'amqp.correlation-id', ID),
  property(6, 'amqp.content-type', ['symbol']),
  property(7, AMQP.encoding, ['symbol']),
  property(8, AMQP.expiry, ['timestamp']),
  property(9, CREATION_TIME, ['timestamp']),
  property(11, 'amqp.group-sequence', ['uint']),
  property(12, 'amqp.reply-to-group-id', ['string']),
  { name: 'amqp.priority', section: HEADER, at: 1, types: ['ubyte'] },
];

/** By these bytes a JMS client knows the kind of the message, and of the place to reply to. */
export const JMS_ANNOTATIONS: string[] = [AMQP.jmsType, 'amqp.x-opt-jms-reply-to'];

/** Goes before a property whose own name starts with `amqp.`. */
export const ESCAPE = 'amqp.property.';
