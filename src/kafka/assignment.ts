// Who reads what, in the standard consumer protocol, so that Kafka's tools can describe the group.
import { AssignerProtocol } from 'kafkajs';
import { FieldReader } from './fields';

const { MemberAssignment, MemberMetadata } = AssignerProtocol;

/** A member's topics, each with the number of partitions that it saw. */
export type Subscription = Map<string, number>;

export interface TopicPartition {
  topic: string;
  partition: number;
}

/**
 * The counts travel as user data. So a new partition changes the member's metadata, which is what makes the broker
 * rebalance, and the leader needs no permission on other members' topics.
 */
export function encodeSubscription(subscription: Subscription): Buffer {
  const topics = [...subscription.keys()].sort();
  const userData = Buffer.from(JSON.stringify(topics.map((topic) => subscription.get(topic))));
  return MemberMetadata.encode({ version: 0, topics, userData });
}

export function decodeSubscription(bytes: Buffer): Subscription {
  const { topics, userData } = MemberMetadata.decode(bytes)!;
  const counts = JSON.parse(userData.toString()) as number[];
  return new Map(topics.map((topic, index) => [topic, counts[index]]));
}

export function encodeAssignment(partitions: TopicPartition[]): Buffer {
  const assignment = Object.create(null) as Record<string, number[]>; // "constructor" is a legal topic name
  for (const { topic, partition } of partitions) (assignment[topic] ??= []).push(partition);
  // User data stops a broker from converting the group to Kafka 4's protocol, which would let any consumer in.
  return MemberAssignment.encode({ version: 0, assignment, userData: Buffer.from('ackflow') });
}

export function decodeAssignment(bytes: Buffer): TopicPartition[] {
  if (bytes.length === 0) return [];
  const fields = new FieldReader(bytes).skip(2); // kafkajs's decoder would drop a topic named "__proto__"
  const topics = fields.array(() => {
    const topic = fields.take(fields.int16()).toString();
    return fields.array(() => ({ topic, partition: fields.int32() }));
  });
  return topics.flat();
}

/** Deals each topic round its subscribers, starting with whoever has least, so both topics and totals come out even. */
export function assign(members: Map<string, Subscription>): Map<string, TopicPartition[]> {
  const shares = new Map([...members.keys()].sort().map((id): [string, TopicPartition[]] => [id, []]));
  const topics = [...new Set([...members.values()].flatMap((subscription) => [...subscription.keys()]))]
    .sort()
    .map((topic) => ({ topic, subscribers: [...shares.keys()].filter((id) => members.get(id)!.has(topic)) }))
    // Topics with the least choice go first, and the others even things out.
    .sort((a, b) => a.subscribers.length - b.subscribers.length);
  for (const { topic, subscribers } of topics) {
    const count = Math.max(...subscribers.map((id) => members.get(id)!.get(topic)!));
    const queue = subscribers.map((id) => shares.get(id)!).sort((a, b) => a.length - b.length);
    for (let partition = 0; partition < count; partition++) queue[partition % queue.length].push({ topic, partition });
  }
  return shares;
}
