import type { Problem } from "../../contract/errors.ts";
import { serviceChannel } from "../port/calls.ts";
import type { Plan } from "../port/transport.ts";
import type { Settings } from "./settings.ts";

const maxTopicLength = 249;

export function topicOf({ prefix }: Settings, channel: string): string {
  return prefix + channel;
}

/** No event can have this name, since "wirepact." is reserved. */
export function deadLetterTopicOf({ prefix }: Settings, channel: string): string {
  return `${prefix}wirepact.dead.${channel}`;
}

/** A pool has one consumer group for each channel, so that a member of one never makes another rebalance. */
export function groupOf({ prefix }: Settings, pool: string, channel: string): string {
  return pool === channel ? prefix + pool : `${prefix}${pool}:${channel}`;
}

export function nameProblems(plan: Plan, settings: Settings): Problem[] {
  const consumed = [
    ...plan.consumers.map(({ channel }) => channel),
    ...plan.served.map(({ name }) => serviceChannel(name)),
    ...(plan.intake?.channels ?? []),
  ];
  const channels = new Set([...plan.channels, ...plan.called.map(serviceChannel), ...consumed]);
  const problems: Problem[] = [];
  const byMetricName = new Map<string, string>();
  for (const channel of channels) {
    const subject = `Kafka topic "${topicOf(settings, channel)}"`;
    const { length } = (consumed.includes(channel) ? deadLetterTopicOf : topicOf)(settings, channel);
    if (length > maxTopicLength) {
      const message = `Its name, or its dead-letter topic's, has ${length} characters, and Kafka allows ${maxTopicLength}.`;
      problems.push({ subject, message, remedy: "Shorten the name or the prefix option." });
    }
    const metricName = channel.replaceAll(".", "_");
    const rival = byMetricName.get(metricName);
    if (rival !== undefined) {
      const message = `It collides with "${topicOf(settings, rival)}", since Kafka counts "." and "_" as the same.`;
      problems.push({ subject, message, remedy: "Rename one of them." });
    }
    byMetricName.set(metricName, channel);
  }
  return problems;
}
