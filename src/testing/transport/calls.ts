import assert from "node:assert/strict";
import { inspect } from "node:util";
import { isError, refuse } from "../../contract/refusals.ts";
import { pause } from "../../flow/waiting.ts";
import { limits } from "../../transports/port/message.ts";
import { type Note, range, richValue, traceparent } from "./contracts.ts";
import { aborted, type Plays, type Topic } from "./rig.ts";

const echo = (note: Note): Note => note;

const always: Plays = {
  async "a value arrives, and comes back, as it was sent"(rig) {
    const { ask, ping } = await rig.desk(echo);
    assert.deepEqual(await ask({ n: 1, load: richValue }), { n: 1, load: richValue });
    assert.equal(await ping(), undefined);
  },

  async "each reply reaches the call that asked, in the replica that asked"(rig) {
    await rig.serveDesk((note) => pause(note.n % 7).then(() => note));
    const [first, second] = [await rig.client(rig.contracts.desk), await rig.client(rig.contracts.desk)];
    const notes = range(100).map((n) => ({ n }));
    assert.deepEqual(await Promise.all(notes.map((note) => (note.n % 2 ? first : second).ask(note))), notes);
  },

  async "a declared error arrives with its data"(rig) {
    const { ask } = await rig.desk((note, ctx) =>
      Promise.reject(ctx.error("sold_out", { ...note, secret: 1 } as Note)),
    );
    const error = await ask({ n: 1, load: richValue }).catch((thrown: unknown) => thrown);
    assert.ok(isError(error, rig.contracts.desk.ask, "sold_out"), inspect(error));
    assert.deepEqual(error.data, { n: 1, load: richValue });
  },

  async "a refusal arrives with its code and message"(rig) {
    const codes = [
      "unauthenticated",
      "permission_denied",
      "invalid_argument",
      "not_found",
      "conflict",
      "unavailable",
    ] as const;
    const message = "Nicht für dich: 100% 🦆\nSorry.";
    const { ask } = await rig.desk(({ n }) => Promise.reject(refuse(codes[n] ?? "conflict", message)));
    for (const [n, code] of codes.entries()) await assert.rejects(ask({ n }), { code, message });
  },

  async "any other error is masked, and its call is not run again"(rig) {
    let runs = 0;
    const { ask } = await rig.desk(() => {
      runs++;
      throw new Error("hunter2");
    });
    const error = await ask({ n: 1 }).catch((thrown: unknown) => thrown);
    assert.ok(isError(error, "internal"), inspect(error));
    assert.doesNotMatch(inspect(error, { depth: 10 }), /hunter2/);
    await rig.linger();
    assert.equal(runs, 1);
  },

  async "invalid input is refused with its issues, and reaches no handler"(rig) {
    const { ask } = await rig.desk(() => assert.fail());
    const issues = [{ path: "n", message: "Expected a number" }];
    await assert.rejects(ask({ n: "one" } as never), { code: "invalid_data", issues });
  },

  async "undeclared fields are stripped both ways, and an invalid reply is masked"(rig) {
    const { ask } = await rig.desk((note) =>
      note.n === 1 ? { n: 1, load: Object.keys(note), secret: 1 } : ({} as Note),
    );
    assert.deepEqual(await ask({ n: 1, isAdmin: true } as Note), { n: 1, load: ["n"] });
    await assert.rejects(ask({ n: 2 }), { code: "internal" });
  },

  async "headers and the execution context reach the handler"(rig) {
    const headers = { authorization: "Bearer a=b, c", "x-empty": "", "x-long": "x".repeat(4000) };
    const { app, ask } = await rig.desk(({ n }, ctx) => {
      const own = Object.fromEntries(Object.keys(headers).map((name) => [name, ctx.headers[name]]));
      return { n, load: [own, ctx.correlationId, ctx.traceparent, ctx.values, ctx.attempt] };
    });
    const values = { tenant: "Zoë & co" };
    const reply = await app.withContext({ correlationId: "c-1", traceparent, values }, () =>
      ask({ n: 1 }, { headers }),
    );
    assert.deepEqual(reply.load, [headers, "c-1", traceparent, values, 1]);
  },

  async "the deadline ends the call, and aborts its handler"(rig) {
    let isAborted = false;
    const { ask, ping } = await rig.desk(async (note, { signal }) => {
      await aborted(signal);
      isAborted = true;
      return note;
    });
    await ping();
    await assert.rejects(ask({ n: 1 }, { timeoutMs: 1000 }), { code: "timeout" });
    await rig.until(() => isAborted);
    await ping();
  },

  async "a body just within the limit travels, and one beyond it is refused at its sender"(rig) {
    const { via, ask } = await rig.desk((note) => (note.n > 0 ? { n: 0, load: "x".repeat(note.n) } : note));
    const load = "x".repeat(Math.min(via.maxMessageBytes, limits.messageBytes) - 32);
    assert.ok((await ask({ n: 0, load })).load === load, "The large body was altered.");
    if (via.maxMessageBytes === Number.POSITIVE_INFINITY) return;
    await assert.rejects(ask({ n: 0, load: "x".repeat(via.maxMessageBytes) }), { code: "too_large" });
    await assert.rejects(ask({ n: via.maxMessageBytes }), { code: "internal" });
    assert.deepEqual(await ask({ n: 0 }), { n: 0 });
  },

  async "an operation that the server does not know is not found"(rig) {
    await rig.serveDesk(echo);
    const { added } = await rig.client(rig.contracts.newerDesk);
    await assert.rejects(added(), { code: "not_found" });
  },
};

const queued: Plays = {
  async "a request that expires in the queue is not run"(rig) {
    const { began } = await rig.serveHeld({ concurrency: 1 });
    const { ask } = await rig.client(rig.contracts.desk);
    const first = ask({ n: 1 });
    await Promise.race([first, rig.until(() => began.length === 1)]);
    await assert.rejects(ask({ n: 2 }, { timeoutMs: 100 }), { code: "timeout" });
    await rig.linger();
    rig.release();
    await Promise.all([first, ask({ n: 3 })]);
    assert.equal(began.map(({ n }) => n).join(), "1,3");
  },
};

export const callScenarios: Topic = ({ nativeRequestReply }) => ({ ...always, ...(!nativeRequestReply && queued) });
