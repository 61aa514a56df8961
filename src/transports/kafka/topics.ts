import type { Logger } from "../../flow/logger.ts";
import type { Purpose } from "../port/transport.ts";
import type { Cluster, Layout } from "./cluster.ts";
import { driver } from "./driver.ts";
import { isLasting, KafkaError, reasonOf } from "./errors.ts";
import { defaultMessageBytes, type Settings } from "./settings.ts";

export type TopicKind = Purpose | "dead-letter";

const defaultReplicas = 3;
/** Room beside the body, for the key and the headers. */
const envelopeBytes = 64 * 1024;
const forever = { "retention.ms": -1, "retention.bytes": -1 };

/** The layout of a topic, which is created first if it is missing and that is allowed. */
export async function ensureTopic(
  cluster: Cluster,
  topic: string,
  kind: TopicKind,
  stopping?: AbortSignal,
): Promise<Layout> {
  const existing = await cluster.describe(topic);
  if (existing !== undefined) return existing;
  stopping?.throwIfAborted();
  if (!cluster.settings.createTopics && kind !== "reply") {
    const message = `Kafka has no topic "${topic}", and createTopics is false. Create it, or allow that.`;
    throw new KafkaError("not_found", message);
  }
  await create(cluster, topic, kind, cluster.settings.replicationFactor ?? defaultReplicas);
  // A new topic reaches each broker's metadata a moment after it is made.
  const layout = await cluster.describe(topic);
  if (layout === undefined) throw new KafkaError("unavailable", `Kafka topic "${topic}" is still being created.`);
  return layout;
}

/** Lifts the retention that a topic has from its broker. One that was set on the topic itself is somebody's choice. */
export async function keepForever({ admin }: Cluster, topic: string, logger: Logger): Promise<void> {
  const { ConfigResourceTypes, ConfigSources, IncrementalAlterConfigOperationTypes } = driver();
  const resource = { resourceType: ConfigResourceTypes.TOPIC, resourceName: topic };
  try {
    await admin.ask(`lift the retention of topic "${topic}"`, async (inner) => {
      const resources = [{ ...resource, configurationKeys: Object.keys(forever) }];
      const configs = (await inner.describeConfigs({ resources }))
        .flatMap((described) => described.configs)
        .filter(({ value, configSource }) => value !== "-1" && configSource !== ConfigSources.TOPIC_CONFIG)
        .map(({ name }) => ({ name, configOperation: IncrementalAlterConfigOperationTypes.SET, value: "-1" }));
      if (configs.length > 0) await inner.incrementalAlterConfigs({ resources: [{ ...resource, configs }] });
    });
  } catch (err) {
    if (!isLasting(err) || err.code === "not_running") throw err;
    logger.warn({ err }, `Dead letters in Kafka topic "${topic}" may expire. Set its retention.ms to -1.`);
  }
}

async function create(cluster: Cluster, topic: string, kind: TopicKind, replicas: number): Promise<void> {
  const { settings } = cluster;
  const partitions = kind === "reply" || kind === "dead-letter" ? 1 : settings.partitions;
  const configs = Object.entries(configOf(kind, settings)).map(([name, value]) => ({ name, value: String(value) }));
  try {
    await cluster.admin.ask(`create topic "${topic}"`, (admin) =>
      admin.createTopics({ topics: [topic], partitions, replicas, configs }),
    );
  } catch (error) {
    const reason = reasonOf(error);
    // Metadata leaves out a broker that is restarting, so only a refusal shows that the cluster is smaller.
    if (reason === "INVALID_REPLICATION_FACTOR" && settings.replicationFactor === undefined && replicas > 1)
      return create(cluster, topic, kind, replicas - 1);
    if (reason !== "TOPIC_ALREADY_EXISTS") throw error;
  }
}

function configOf(kind: TopicKind, { maxMessageBytes, replyRetentionMs }: Settings): Record<string, number> {
  const room = Math.max(maxMessageBytes, defaultMessageBytes) + envelopeBytes;
  if (kind === "dead-letter") return { "max.message.bytes": room + envelopeBytes, ...forever };
  return {
    ...(maxMessageBytes > defaultMessageBytes && { "max.message.bytes": room }),
    // Retention deletes whole segments, so a busy topic must also start new ones that often.
    ...(kind === "reply" && { "retention.ms": replyRetentionMs, "segment.ms": replyRetentionMs }),
  };
}
