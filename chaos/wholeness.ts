import { Connection, metadataV12 } from "@platformatic/kafka";
import type { KafkaNode } from "../test/servers/kafka.ts";
import type { RabbitmqServer } from "../test/servers/rabbitmq.ts";

/** Whether every replica of every partition is in sync. Each broker is asked, since one that was away has old news. */
export async function isKafkaWhole(nodes: readonly KafkaNode[]): Promise<boolean> {
  for (const { port } of nodes) {
    // The driver's `Admin` hides the partitions of the topic that holds the groups' offsets.
    const connection = new Connection("chaos");
    try {
      await connection.connect("127.0.0.1", port);
      const { brokers, topics } = await metadataV12.api.async(connection, null, false, false);
      const partitions = topics.flatMap((topic) => topic.partitions);
      const isInSync = partitions.every(({ isrNodes, replicaNodes }) => isrNodes.length === replicaNodes.length);
      if (!isInSync || brokers.length < nodes.length) return false;
    } finally {
      await connection.close();
    }
  }
  return true;
}

/** Whether every member of every quorum queue is online, and each node has one. */
export async function isRabbitmqWhole(nodes: readonly RabbitmqServer[]): Promise<boolean> {
  const listing = await nodes[0]?.control("list_queues", "type", "members", "online", "--formatter", "json");
  const queues: { type: string; members: string[]; online: string[] }[] = JSON.parse(listing ?? "[]");
  const replicated = queues.filter(({ type }) => type === "quorum");
  return (
    replicated.every(({ members, online }) => online.length === members.length) &&
    new Set(replicated.flatMap(({ online }) => online)).size === nodes.length
  );
}
