import { ConfigError } from '../core/errors';
import { routeOf } from '../core/topics';
import { send as publish } from '../ops/send';
import { configOf, kafkaSession, type CommonOptions } from './connect';
import { counted, print } from './output';
import { keyIn, parsed, valuesIn } from './values';

interface SendOptions extends CommonOptions {
  file?: string;
  tombstone?: boolean;
  key?: string;
  keyField?: string;
  header?: [string, string][];
  partition?: number;
  raw?: boolean;
}

export async function send(topic: string, value: string | undefined, options: SendOptions): Promise<void> {
  const { file, tombstone, key, keyField, header: headers, partition, raw } = options;
  if ([value, file, tombstone].filter((each) => each !== undefined).length !== 1)
    throw new ConfigError(['Give one of: a value, --file or --tombstone.']);
  const config = await configOf(options);
  const isJson = !raw && (routeOf(config.routes, config.group, topic)?.format ?? 'json') === 'json';
  const values =
    file === undefined
      ? [value === undefined ? null : { text: value, where: 'The value' }]
      : await valuesIn(file, isJson);
  const records = values.map((each) => {
    if (each && isJson) parsed(each);
    return {
      key: each && keyField !== undefined ? keyIn(each, keyField) : key,
      value: each?.text ?? null,
      headers,
      partition,
    };
  });
  await publish(await kafkaSession(config), topic, records);
  await print(`Sent ${counted(records.length, 'record')} to ${topic}.`);
}
