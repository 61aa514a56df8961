import assert from "node:assert/strict";
import { inspect } from "node:util";
import { isError } from "../../contract/refusals.ts";
import { carriesStreams } from "../../transports/port/semantics.ts";
import { type Note, range, richValue } from "./contracts.ts";
import { aborted, codeOf, type Plays, type Rig, type Side, type Topic } from "./rig.ts";

async function read(items: AsyncIterable<Note>): Promise<{ notes: Note[]; error: unknown }> {
  const notes: Note[] = [];
  try {
    for await (const note of items) notes.push(note);
    return { notes, error: undefined };
  } catch (error) {
    return { notes, error };
  }
}

/** Serves streams that give one item and then wait to be cancelled. `ended` has the `n` of each that has cleaned up. */
async function serveIdle(rig: Rig): Promise<Side & { ended: number[] }> {
  const ended: number[] = [];
  const side = await rig.serveFeed(async function* (note, { signal }) {
    try {
      yield note;
      await aborted(signal);
    } finally {
      if (signal.aborted) ended.push(note.n);
    }
  });
  return { ...side, ended };
}

const plays: Plays = {
  async "items arrive whole and in order, on several streams at once"(rig) {
    const notesOf = (length: number): Note[] => range(length).map((n) => ({ n, load: richValue }));
    await rig.serveFeed(({ n }) => notesOf(n).map((note) => ({ ...note, secret: 1 })));
    const { watch } = await rig.client(rig.contracts.feed);
    const lengths = [0, 1, 32, 33, 200];
    assert.deepEqual(
      await Promise.all(lengths.map((n) => read(watch({ n })))),
      lengths.map((length) => ({ notes: notesOf(length), error: undefined })),
    );
  },

  async "headers and the execution context reach the producer"(rig) {
    await rig.serveFeed(async function* ({ n }, ctx) {
      yield { n, load: [ctx.headers["x-team"], ctx.values.tenant] };
    });
    const { app, watch } = await rig.client(rig.contracts.feed);
    const headers = { "x-team": "blue" };
    const { notes } = await app.withContext({ values: { tenant: "acme" } }, () => read(watch({ n: 1 }, { headers })));
    assert.deepEqual(notes, [{ n: 1, load: ["blue", "acme"] }]);
  },

  async "an error comes after the items before it: declared, masked or about the input"(rig) {
    await rig.serveFeed(async function* ({ n, key }, ctx) {
      yield* range(n).map((index) => ({ n: index }));
      throw key === "declared" ? ctx.error("sold_out", { n, load: richValue }) : new Error("hunter2");
    });
    const { watch } = await rig.client(rig.contracts.feed);
    for (const n of [0, 40]) {
      const [declared, masked] = [await read(watch({ n, key: "declared" })), await read(watch({ n }))];
      assert.deepEqual([declared.notes.length, masked.notes.length], [n, n]);
      assert.ok(isError(declared.error, rig.contracts.feed.watch, "sold_out"), inspect(declared.error));
      assert.deepEqual(declared.error.data, { n, load: richValue });
      assert.ok(isError(masked.error, "internal"), inspect(masked.error));
      assert.doesNotMatch(inspect(masked.error, { depth: 10 }), /hunter2/);
    }
    await assert.rejects(watch({} as Note).next(), { code: "invalid_data" });
  },

  async "a reader that leaves, aborts or stops makes its producer clean up"(rig) {
    const { ended } = await serveIdle(rig);
    const { app, watch } = await rig.client(rig.contracts.feed);
    for await (const _ of watch({ n: 1 })) break;
    await rig.until(() => ended.includes(1));

    const controller = new AbortController();
    const abortable = watch({ n: 2 }, { signal: controller.signal });
    await abortable.next();
    const outcome = codeOf(abortable.next());
    controller.abort();
    assert.equal(await outcome, "cancelled");
    await rig.until(() => ended.includes(2));

    const orphan = watch({ n: 3 });
    await orphan.next();
    await app.stop({ timeoutMs: 100 });
    await assert.rejects(orphan.next());
    await rig.until(() => ended.includes(3));
  },

  async "a deadline ends the stream on both sides"(rig) {
    const { ended } = await serveIdle(rig);
    const { watch } = await rig.client(rig.contracts.feed);
    for await (const _ of watch({ n: 1 })) break;
    const { notes, error } = await read(watch({ n: 2 }, { timeoutMs: 1000 }));
    assert.ok(isError(error, "timeout"), inspect(error));
    assert.deepEqual(notes, [{ n: 2 }]);
    await rig.until(() => ended.includes(2));
  },

  async "a slow reader holds back its own producer, and no other"(rig) {
    const load = "x".repeat(16 * 1024);
    const length = 1024;
    let produced = 0;
    await rig.serveFeed(function* ({ n }) {
      if (n === 0) yield { n };
      while (produced < n) yield { n: produced++, load };
    });
    const { watch } = await rig.client(rig.contracts.feed);
    const slow = watch({ n: length });
    await slow.next();
    for (let before = -1; before !== produced; await rig.linger()) before = produced;
    assert.ok(produced < length, `The producer ran ${produced} items of 16 KiB ahead of its reader.`);
    assert.deepEqual(await read(watch({ n: 0 })), { notes: [{ n: 0 }], error: undefined });
    const stalledAt = produced;
    for (let n = 1; n <= stalledAt; n++) assert.equal((await slow.next()).value?.n, n);
    await slow.return?.();
  },

  async "a server that stops ends its streams with an error, never as if they were complete"(rig) {
    const { app, ended } = await serveIdle(rig);
    const { watch } = await rig.client(rig.contracts.feed);
    const items = watch({ n: 1 });
    await items.next();
    const outcome = codeOf(items.next());
    await app.stop({ timeoutMs: 100 });
    assert.equal(await outcome, "unavailable");
    await rig.until(() => ended.includes(1));
  },
};

export const streamScenarios: Topic = (semantics) => (carriesStreams(semantics) ? plays : {});
