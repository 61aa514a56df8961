import { pause } from "../../flow/waiting.ts";
import type { Purpose } from "../port/transport.ts";
import type { Cluster, Layout } from "./cluster.ts";
import { driver } from "./driver.ts";
import { check, KafkaError, refusal } from "./errors.ts";
import { defaultMessageBytes, type Settings } from "./settings.ts";

export type TopicKind = Purpose | "dead-letter";

const adminTimeoutMs = 10_000;
/** Room beside the body, for the key and the headers. */
const envelopeBytes = 64 * 1024;
/** A new topic reaches each broker's metadata a moment after it is made. */
const lookups = { count: 20, pauseMs: 25 };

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
  if (cluster.settings.createTopics || kind === "reply") await create(cluster, topic, kind);
  else {
    const message = `Kafka has no topic "${topic}", and createTopics is false. Create it, or allow that.`;
    throw new KafkaError("not_found", message);
  }
  const layout = await awaitTopic(cluster, topic);
  if (layout === undefined) throw new KafkaError("unavailable", `Kafka topic "${topic}" is still being created.`);
  return layout;
}

/** Looks for a topic that may have been created just now. */
export async function awaitTopic(cluster: Cluster, topic: string): Promise<Layout | undefined> {
  for (let left = lookups.count; ; left--) {
    const layout = await cluster.describe(topic);
    if (layout !== undefined || left === 0) return layout;
    await pause(lookups.pauseMs);
  }
}

export async function deleteTopic(cluster: Cluster, name: string): Promise<void> {
  const { responses } = await cluster.askController((to) =>
    driver().deleteTopicsV6.api.async(to, [{ name }], adminTimeoutMs),
  );
  check(responses[0]?.errorCode, `delete topic "${name}"`, responses[0]?.errorMessage);
}

async function create(cluster: Cluster, name: string, kind: TopicKind): Promise<void> {
  const { settings } = cluster;
  const topic = {
    name,
    numPartitions: kind === "reply" || kind === "dead-letter" ? 1 : settings.partitions,
    replicationFactor: settings.replicationFactor,
    assignments: [],
    configs: Object.entries(configOf(kind, settings)).map(([name, value]) => ({ name, value: String(value) })),
  };
  const { topics } = await cluster.askController((to) =>
    driver().createTopicsV7.api.async(to, [topic], adminTimeoutMs, false),
  );
  const { errorCode = -1, errorMessage } = topics[0] ?? {};
  if (errorCode === 0) return;
  const error = refusal(errorCode, `create topic "${name}"`, errorMessage);
  if (error.reason !== "TOPIC_ALREADY_EXISTS") throw error;
}

function configOf(kind: TopicKind, { maxMessageBytes, replyRetentionMs }: Settings): Record<string, number> {
  const room = Math.max(maxMessageBytes, defaultMessageBytes) + envelopeBytes;
  if (kind === "dead-letter") return { "max.message.bytes": room + envelopeBytes };
  return {
    ...(maxMessageBytes > defaultMessageBytes && { "max.message.bytes": room }),
    // Retention deletes whole segments, so a busy topic must also start new ones that often.
    ...(kind === "reply" && { "retention.ms": replyRetentionMs, "segment.ms": replyRetentionMs }),
  };
}
