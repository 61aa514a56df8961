import { performance, realPause } from "../../flow/real-time.ts";
import { idleMs, type Pipeline } from "../pipeline.ts";
import type { RemoteLink } from "../ports/remote.ts";

/* A process with no remote subscribes in the store alone. A replica with the mesh tells the cluster, and says so there. */

const wait = { ms: 6000, stepMs: 50 } as const;

/** Runs what makes the store's subscriptions known, and notes how far that went. */
export async function announceBy({ store }: Pipeline, tell: () => Promise<void> | undefined): Promise<void> {
  const subscriptions = await store.routes.subscriptions();
  await tell();
  await store.routes.setAnnounced(Math.max(0, ...subscriptions.map(({ revision }) => revision)));
}

/** Resolves to the rest before the next look. */
export async function announceForReplicas(pipeline: Pipeline, remote: RemoteLink | undefined): Promise<number> {
  if (remote === undefined) return Number.POSITIVE_INFINITY;
  if ((await pipeline.store.routes.announcing()) === "due") {
    await announceBy(pipeline, () => remote.introduce?.() ?? remote.announce());
  }
  return idleMs;
}

export async function untilAnnounced({ store, logger }: Pipeline, stopping: AbortSignal): Promise<void> {
  const end = performance.now() + wait.ms;
  while (!stopping.aborted) {
    const state = await store.routes.announcing();
    if (state === "done") return;
    if (state === "no-remote" || performance.now() > end) {
      const remedy = "Other apps owe it nothing until a replica that has the mesh has told them. Run one.";
      return logger.warn({}, `This process has no remote, and the app has a new subscription. ${remedy}`);
    }
    await realPause(wait.stepMs, stopping);
  }
}
