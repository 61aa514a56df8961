import { deadLetterOf, expiredReason, withLastError } from "./dead-letter.ts";
import { idleMs, type Pipeline } from "./pipeline.ts";
import type { Search } from "./ports/store.ts";

/** Makes dead letters of one batch of rows that cannot go on. Resolves to whether there were any. */
export async function sweep(pipeline: Pipeline, search: Search): Promise<boolean> {
  const { app, store, logger } = pipeline;
  const rows = await store.deadLetters.stranded(search);
  if (rows.length === 0) return false;
  const reason = reasonFor(search);
  await store.deadLetters.bury(
    rows.map((row) => deadLetterOf(app, row, { ...row, reason: withLastError(reason, row) })),
  );
  logger.error({ count: rows.length, reason }, "Messages became dead letters.");
  return true;
}

/** A process's windows count for `recentMs` after it last declared them, which outlasts a deploy or a night's stop. */
const retention = { everyMs: 60_000, recentMs: 24 * 60 * 60 * 1000 } as const;

/** Tells the store this process's windows. Resolves to the rest before the next time. */
export async function declareRetention({ store, settings }: Pipeline): Promise<number> {
  await store.instances.retain(settings, retention.recentMs);
  return retention.everyMs;
}

/** One round of the background jobs that keep the tables from growing. Resolves to the rest before the next. */
export async function upkeep(pipeline: Pipeline): Promise<number> {
  const longest = await pipeline.store.instances.retention();
  const dedupWindowMs = Math.max(longest.dedupWindowMs, pipeline.settings.dedupWindowMs);
  const unroutedTtlMs = Math.max(longest.unroutedTtlMs, pipeline.settings.unroutedTtlMs);
  // A sender starts counting the window after the receiver does, so the receiver remembers a little longer.
  const marginMs = Math.min(dedupWindowMs, 5 * 60_000);
  const found = await Promise.all([
    sweep(pipeline, { kind: "expired" }),
    sweep(pipeline, { kind: "unrouted", olderThanMs: unroutedTtlMs }),
    sweep(pipeline, { kind: "retired" }),
    pipeline.store.inbox.forget(dedupWindowMs + marginMs),
    pipeline.store.inbox.tidyLimits(),
    pipeline.store.copies.clear(unroutedTtlMs),
  ]);
  return found.includes(true) ? 1 : idleMs;
}

export function reasonFor(search: Search): string {
  switch (search.kind) {
    case "expired":
      return expiredReason;
    case "unrouted":
      return `Nobody subscribed to it within unroutedTtlMs, ${search.olderThanMs}.`;
    case "retired":
      return "Its group was retired.";
    case "destination":
      return search.onlyExpired ? expiredReason : "Its destination was retired.";
  }
}
