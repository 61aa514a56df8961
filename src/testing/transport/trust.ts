import assert from "node:assert/strict";
import type { HandlerContext } from "../../runtime/handler/context.ts";
import type { Middleware } from "../../runtime/handler/middleware.ts";
import { currentContext, currentScope } from "../../runtime/handler/scope.ts";
import type { ServeSettings } from "../../runtime/serve/types.ts";
import type { Plays, Topic } from "./rig.ts";

const claim = { values: { tenant: "acme" } };
const as = (authorization: string): { headers: Record<string, string> } => ({ headers: { authorization } });
const staffOnly: ServeSettings = {
  authenticate: async ({ headers }) => currentContext().values.tenant === undefined && headers.authorization,
  trustContext: (auth) => auth === "staff",
};

/** Whether the claim shows in each place that a handler could take it from, or send it on by. */
function sightings({ values, headers }: HandlerContext): boolean[] {
  return [values, headers, currentContext(), currentScope().outgoing].map(showsClaim);
}

function showsClaim(place: unknown): boolean {
  return JSON.stringify(place).includes("acme");
}

const [everywhere, nowhere] = [Array(4).fill(true), Array(4).fill(false)];

const calls: Plays = {
  async "an app that declares context does not start until it has chosen whom to believe"(rig) {
    const starting = rig.serveDesk((note) => note, { trustContext: undefined });
    await assert.rejects(starting, { code: "invalid_config", message: /trustContext/ });
  },

  async "untrusted context values reach neither middleware nor the handler"(rig) {
    const seen: boolean[] = [];
    const watch: Middleware = (invocation, next) => {
      seen.push(showsClaim([invocation, currentContext()]));
      return next();
    };
    const settings = { trustContext: false, middleware: [watch] };
    const { app, ask } = await rig.desk(({ n }, ctx) => ({ n, load: sightings(ctx) }), settings);
    const { load } = await app.withContext(claim, () => ask({ n: 1 }));
    assert.deepEqual([seen, load], [[false], nowhere]);
  },

  async "trust is decided for each caller, after it has authenticated"(rig) {
    const { app, ask } = await rig.desk(({ n }, ctx) => ({ n, load: sightings(ctx) }), staffOnly);
    const callers = ["staff", "guest", "staff", "guest"];
    const replies = await app.withContext(claim, () => Promise.all(callers.map((who) => ask({ n: 1 }, as(who)))));
    assert.deepEqual(
      replies.map(({ load }) => load),
      [everywhere, nowhere, everywhere, nowhere],
    );
  },
};

const streams: Plays = {
  async "a stream's producer gets the context values of a trusted reader alone"(rig) {
    await rig.serveFeed(({ n }, ctx) => [{ n, load: sightings(ctx) }], staffOnly);
    const { app, watch } = await rig.client(rig.contracts.feed);
    const read = async (who: string): Promise<unknown> =>
      (await app.withContext(claim, () => watch({ n: 1 }, as(who)).next())).value.load;
    assert.deepEqual([await read("staff"), await read("guest")], [everywhere, nowhere]);
  },
};

export const trustScenarios: Topic = ({ nativeRequestReply, nativeStreaming }) =>
  nativeRequestReply ? { ...calls, ...(nativeStreaming && streams) } : {};
