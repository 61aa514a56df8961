import { writeSync } from "node:fs";
import { createApp } from "wirepact";
import { durable } from "wirepact/durable";
import { localRegistry, mesh } from "wirepact/mesh";
import { databaseAt, inTurn } from "../support/databases.ts";
import { clusterKey, Noted, numbered, Placed } from "./events.ts";

/* One app in a process of its own. It plays the role that its argument names, and stops on SIGTERM. */

const { name, role, description, registryPath, leaseMs, count, dieAt, transactional } = JSON.parse(process.argv[2]);
const database = databaseAt(description);
const store = database.store();
const remote = registryPath && mesh({ cluster: "test", key: clusterKey, registry: localRegistry(registryPath) });
const via = durable({ store, remote, leaseMs });
const app = createApp({ name });

const say = (line) => writeSync(1, `${line}\n`);
const die = () => process.kill(process.pid, "SIGKILL");

const roles = {
  /** Goes on from its last committed row, and may die inside a transaction. */
  publisher() {
    const placed = app.publisher(Placed, { via, expect: ["billing"] });
    return async () => {
      for (let n = (await database.rows()).length; n < count; n++) {
        await database.transaction(store, (tx) =>
          inTurn(
            () => database.write(tx, numbered(n)),
            () => placed.publishIn(tx, numbered(n)),
            () => n === dieAt && die(),
          ),
        );
      }
    };
  },
  subscriber() {
    const handler = (data, { tx }) =>
      inTurn(
        () => database.write(tx, data),
        () => data.n === dieAt && die(),
      );
    app.subscribe(Placed, handler, { via, group: "work", transactional: true });
  },
  /** Dies right after its handler has run COMMIT. */
  committer() {
    const commit = (tx) => (store.transactions.isSync ? tx.exec("COMMIT") : tx.query("COMMIT").catch(() => {}));
    const handler = (text, { tx }) =>
      inTurn(
        () => database.write(tx, text),
        () => commit(tx),
        die,
      );
    app.subscribe(Noted, handler, { via, group: "work", transactional: true });
    const noted = app.publisher(Noted, { via });
    return () => noted.publish("one");
  },
  poisoned() {
    const handler = async (text) => {
      await new Promise(setImmediate);
      if (text === "poison") die();
      await new Promise(setImmediate);
      say(text);
    };
    app.subscribe(Noted, handler, { via, group: "work", retry: { maxAttempts: count } });
  },
  poisonedBatch() {
    const handler = (orders) => orders.some(({ n }) => n === dieAt) && die();
    app.subscribeMany(Placed, handler, { via, group: "work", retry: { maxAttempts: 1 } });
  },
  /** Freezes in its first handler, and fails it on waking, which would make a dead letter but for the fence. */
  frozen() {
    let hasFrozen = false;
    const handler = (text, { signal }) => {
      say(text);
      if (hasFrozen) return;
      hasFrozen = true;
      signal.addEventListener("abort", () => say("aborted"));
      process.kill(process.pid, "SIGSTOP");
      return text === "fail" ? Promise.reject(new Error("It woke late.")) : new Promise(() => {});
    };
    app.subscribe(Noted, handler, { via, group: "work", retry: { maxAttempts: 1 } });
  },
  /** Blocks the event loop for `count` ms in each handler, and has one attempt. */
  blocking() {
    const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, count);
    const handler = (text, { tx }) => inTurn(block, () => tx && database.write(tx, text));
    app.subscribe(Noted, handler, { via, group: "work", transactional, retry: { maxAttempts: 1 } });
    return () => say("up");
  },
  stuckTwice() {
    for (const group of ["slow", "fast"]) app.subscribe(Noted, () => new Promise(() => say(group)), { via, group });
  },
  /** Holds the database's write lock for nearly all the time that it has a backlog. */
  busy() {
    const handler = (text) => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
      say(text);
    };
    app.subscribe(Noted, handler, { via, group: "work", transactional: true });
  },
  limited() {
    app.subscribe(Noted, (text) => new Promise(() => say(text)), { via, group: "work", limit: { concurrency: 2 } });
    say("up");
  },
  stuckCopy() {
    app.subscribe(Placed, ({ n }) => new Promise(() => say(n)), { via });
    return () => say("up");
  },
  stuck() {
    app.subscribe(Noted, (text) => new Promise(() => say(text)), { via, group: "work" });
  },
};

const work = roles[role]();
process.once("SIGTERM", () => app.stop({ timeoutMs: 100 }));
await app.start();
await work?.();
