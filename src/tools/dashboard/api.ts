import { randomUUID } from "node:crypto";
import { WirepactError } from "../../contract/errors.ts";
import { Apps } from "./apps.ts";
import { Changes } from "./changes.ts";
import { listMessages } from "./listing.ts";
import { queryOf, runQueryOf, type Settings, type State } from "./page/protocol.ts";
import { changeIdIn, changeRequestIn, pauseRequestIn } from "./requests.ts";
import { listRuns, showRun } from "./runs.ts";
import type { Watch } from "./watch.ts";

export interface Call {
  readonly method: string | undefined;
  readonly path: string;
  readonly parameters: URLSearchParams;
  /** It aborts when the page stops waiting. */
  readonly signal: AbortSignal;
  body(): Promise<Buffer>;
}

/** Answers the page's calls. Every change is a POST, so that one test refuses them all. */
export function createApi(watches: readonly Watch[], { intervalMs, isReadOnly }: Settings): (call: Call) => unknown {
  const apps = new Apps(watches);
  const changes = new Changes(apps);
  const process = randomUUID();
  const state = (): State => ({
    ...{ process, at: Date.now(), intervalMs, isReadOnly },
    apps: watches.flatMap((watch) => watch.apps),
    failures: watches.flatMap(({ failure }) => failure ?? []),
    notices: watches.flatMap(({ notice }) => notice ?? []),
  });
  const routes: Readonly<Record<string, (call: Call) => unknown>> = {
    "GET /api/state": state,
    "GET /api/messages": ({ parameters, signal }) => listMessages(apps, changes, queryOf(parameters), signal),
    "GET /api/runs": ({ parameters }) => listRuns(apps, runQueryOf(parameters)),
    "GET /api/run": ({ parameters }) => showRun(apps, runQueryOf(parameters)),
    "GET /api/progress": ({ parameters }) => changes.get(parameters.get("id") ?? "").progress(),
    "POST /api/propose": async ({ body }) => changes.propose(changeRequestIn(await body())),
    async "POST /api/confirm"({ body }) {
      const change = changes.get(changeIdIn(await body()));
      change.confirm();
      return change.progress();
    },
    async "POST /api/pause"({ body }) {
      const { appKey, group, isPaused } = pauseRequestIn(await body());
      await apps.visit(appKey, ({ operator }) => (isPaused ? operator.pause(group) : operator.resume(group)));
      await apps.watchOf(appKey).sample();
      return state();
    },
  };
  return (call) => {
    const route = routes[`${call.method} ${call.path}`];
    if (route === undefined) throw new WirepactError("not_found", "There is nothing here.");
    if (isReadOnly && call.method !== "GET") {
      throw new WirepactError("permission_denied", "This dashboard was started with --read-only.");
    }
    return route(call);
  };
}
