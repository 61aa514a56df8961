import { inspect } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { permanent } from "wirepact";
import { drizzleAdapter, knexAdapter, kyselyAdapter, prismaAdapter } from "wirepact/postgres";
import { gate } from "../support/apps.ts";
import { hang, names, separatePools, shops, undo } from "./libraries/shop.ts";

const shopOn = shops();
const refused = { code: "not_in_transaction" };

describe.each(names)("with %s", (name) => {
  test("an event waits for a commit that Wirepact never sees, and then arrives with no further prompt", async () => {
    const shop = await shopOn(name);
    await shop.transaction(async (tx) => {
      await shop.insert(tx, 1);
      await shop.noted.publishIn(tx, "one");
      await shop.noted.publishManyIn(tx, ["two", "three"]);
      await shop.bus.flush();
      expect(shop.seen).toEqual([]);
    });
    await expect.poll(() => shop.seen).toEqual(["one", "two", "three"]);
    expect(await shop.ids()).toEqual([1]);
  });

  test("a rollback takes the event with it", async () => {
    const shop = await shopOn(name);
    const attempt = shop.transaction(async (tx) => {
      await shop.insert(tx, 1);
      await shop.noted.publishIn(tx, "undone");
      throw undo;
    });
    await expect(attempt).rejects.toBe(undo);
    expect([await shop.delivered(), await shop.ids()]).toEqual([[], []]);
  });

  test("a savepoint's rollback takes only its own events", async () => {
    const shop = await shopOn(name);
    await shop.transaction(async (tx) => {
      await shop.noted.publishIn(tx, "before");
      const attempt = shop.nested(tx, async (inner) => {
        await shop.insert(inner, 1);
        await shop.noted.publishIn(inner, "undone");
        throw undo;
      });
      await expect(attempt).rejects.toBe(undo);
      await shop.nested(tx, async (inner) => {
        await shop.insert(inner, 2);
        await shop.noted.publishIn(inner, "released");
      });
      await shop.noted.publishIn(tx, "after");
    });
    expect([await shop.delivered(), await shop.ids()]).toEqual([["before", "released", "after"], [2]]);
  });

  test("publishes that are awaited together keep their order", async () => {
    const shop = await shopOn(name);
    const notes = Array.from({ length: 20 }, (_, index) => `note ${index}`);
    await shop.transaction((tx) => Promise.all(notes.map((note) => shop.noted.publishIn(tx, note))));
    expect(await shop.delivered()).toEqual(notes);
  });

  test("a handle that is no transaction is refused", async () => {
    const shop = await shopOn(name);
    const idle = await shop.pool.connect();
    onTestFinished(() => idle.release());
    for (const handle of [shop.root, shop.pool, idle, undefined, null, "tx", {}]) {
      await expect(shop.noted.publishIn(handle, "stray")).rejects.toMatchObject(refused);
    }
    expect(await shop.delivered()).toEqual([]);
  });

  test("a transaction that has committed or rolled back is refused", async () => {
    const shop = await shopOn(name);
    for (const end of [() => {}, () => Promise.reject(undo)]) {
      const handles = [];
      await shop.transaction(async (tx) => handles.push(tx) && end()).catch(() => {});
      await expect(shop.noted.publishIn(handles[0], "late")).rejects.toMatchObject(refused);
    }
    expect(await shop.delivered()).toEqual([]);
  });

  test("another library's transaction is refused", async () => {
    const shop = await shopOn(name);
    for (const other of names.filter((each) => each !== name)) {
      await shop.open(other).transaction(async (tx) => {
        await expect(shop.noted.publishIn(tx, other), other).rejects.toMatchObject(refused);
      });
    }
    expect(await shop.delivered()).toEqual([]);
  });

  test("text that looks like SQL or a placeholder arrives as it was sent", async () => {
    const shop = await shopOn(name);
    const texts = ["'); DROP TABLE orders; --", "$1 $$ $& ? ?? \\? :name", '\\"{a,b}\\', "\0\n😀\ud800", "", "NULL"];
    texts.push("2027-01-01T00:00:00.000Z", "'".repeat(1_000_000));
    await shop.transaction(async (tx) => {
      for (const text of texts) await shop.noted.publishIn(tx, text);
      await shop.noted.publishIn(tx, "labelled", { id: texts[0], headers: { note: texts[1] } });
    });
    expect([await shop.delivered(), await shop.ids()]).toEqual([[...texts, "labelled"], []]);
  });

  test("a publish that the database refuses does not quote its payload", async () => {
    const shop = await shopOn(name);
    const secret = "secret".repeat(100);
    const attempt = shop.transaction(async (tx) => {
      await shop.insert(tx, 1);
      await expect(Promise.resolve(shop.insert(tx, 1))).rejects.toThrow();
      await shop.noted.publishIn(tx, secret);
    });
    const error = await attempt.catch((error) => error);
    expect(error).toBeInstanceOf(Error);
    // In any encoding, a repeated word is a long repeated pattern.
    expect(inspect(error, { depth: 10 })).not.toMatch(/(\w{6,12})\1{10}/);
  });

  test("store.transaction gives the library's transaction", async () => {
    const shop = await shopOn(name);
    const place = (id, end) =>
      shop.store.transaction(async (tx) => {
        await shop.insert(tx, id);
        await shop.noted.publishIn(tx, `order ${id}`);
        return end();
      });
    await expect(place(1, () => Promise.reject(undo))).rejects.toBe(undo);
    await expect(place(2, () => Promise.reject(undefined))).rejects.toBeUndefined();
    expect(await place(3, () => "result")).toBe("result");
    expect([await shop.delivered(), await shop.ids()]).toEqual([["order 3"], [3]]);
  });

  test("store.transaction does not report success after a failed statement was swallowed", async () => {
    const shop = await shopOn(name);
    const attempt = shop.store.transaction(async (tx) => {
      await shop.insert(tx, 1);
      await shop.noted.publishIn(tx, "undone");
      await Promise.resolve(shop.insert(tx, 1)).catch(() => {});
    });
    await expect(attempt).rejects.toMatchObject({ code: "commit_failed" });
    expect([await shop.delivered(), await shop.ids()]).toEqual([[], []]);
  });

  test("a handler's writes, publishes and settlement commit together, and a throw undoes them", async () => {
    const shop = await shopOn(name, {
      async handler(id, { tx, attempt }) {
        await shop.insert(tx, id);
        await shop.noted.publishIn(tx, `${id} in attempt ${attempt}`);
        if (id === 2) throw permanent(undo);
        if (attempt === 1) throw undo;
      },
    });
    const [handled] = await shop.asked.publishMany([1, 2]);
    await expect.poll(async () => (await shop.bus.deadLetters.list()).items.length).toBe(1);
    await expect.poll(shop.ids).toEqual([1]);
    expect((await shop.bus.inspect(handled)).map(({ stage }) => stage)).toEqual(["ingress"]);
    expect(await shop.delivered()).toEqual(["1 in attempt 2"]);
  });

  test("handlers can share a transaction, and one that throws takes no other with it", async () => {
    const ids = Array.from({ length: 100 }, (_, id) => id);
    const transactions = new Map();
    const handler = async (id, { tx }) => {
      transactions.set(id, tx);
      await shop.insert(tx, id);
      if (id === 50) throw permanent(undo);
    };
    const shop = await shopOn(name, { handler, shareTransactions: true });
    await shop.asked.publishMany(ids);
    await shop.bus.flush();
    expect(await shop.ids()).toEqual(ids.filter((id) => id !== 50));
    expect((await shop.bus.status()).deadLetters).toBe(1);
    expect(new Set(transactions.values()).size).toBeLessThan(99);
  });

  test("a handler whose connection is cut runs again with no attempt spent, and takes effect once", async () => {
    let runs = 0;
    const shop = await shopOn(name, {
      ...separatePools,
      subscription: { retry: { maxAttempts: 1 } },
      async handler(id, { tx }) {
        await shop.insert(tx, id);
        if (++runs === 1) {
          await shop.sql(`SELECT pg_terminate_backend(pid, 30000) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE datname = current_database() AND relation = 'orders'::regclass AND mode = 'RowExclusiveLock'`);
        }
        await shop.noted.publishIn(tx, `run ${runs}`);
      },
    });
    await shop.asked.publish(1);
    await expect.poll(shop.ids).toEqual([1]);
    expect(await shop.delivered()).toEqual(["run 2"]);
  });

  test("a handler that swallows a failed statement and then times out cannot write afterwards", async () => {
    const [late, outcomes] = [gate(), []];
    const shop = await shopOn(name, {
      subscription: { timeoutMs: 500, retry: { maxAttempts: 1 } },
      async handler(id, { tx, signal }) {
        const insert = async (value) => shop.insert(tx, value);
        await insert(null).catch(() => {});
        void late.opened.then(async () => outcomes.push(...(await Promise.allSettled([insert(id)]))));
        await hang({ signal });
      },
    });
    await shop.asked.publish(1);
    await expect.poll(async () => (await shop.bus.deadLetters.list()).items.length).toBe(1);
    const aborted = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND state LIKE '%aborted%'";
    await expect.poll(() => shop.sql(aborted)).toEqual([]);
    late.open();
    await expect.poll(() => outcomes).toMatchObject([{ status: "rejected" }]);
    expect(await shop.ids()).toEqual([]);
  });
});

test("a savepoint's rollback on a pg client does not overtake the publishes before it", async () => {
  const shop = await shopOn("pg");
  await shop.transaction(async (tx) => {
    await tx.query("SAVEPOINT s");
    const undone = ["a", "b", "c"].map((note) => shop.noted.publishIn(tx, note));
    await Promise.all([...undone, tx.query("ROLLBACK TO s"), shop.noted.publishIn(tx, "kept")]);
  });
  expect(await shop.delivered()).toEqual(["kept"]);
});

// A pg client is a connection and not a transaction, so it has no such state.
test.each(names.slice(1))("a finished %s transaction cannot publish into its connection's next one", async (name) => {
  const shop = await shopOn(name);
  const handles = [];
  await shop.transaction(async (tx) => handles.push(tx));
  await shop.transaction(() => expect(shop.noted.publishIn(handles[0], "late")).rejects.toMatchObject(refused));
  expect(await shop.delivered()).toEqual([]);
});

test("Kysely's controlled transactions and their savepoints work", async () => {
  const shop = await shopOn("Kysely");
  const tx = await shop.root.startTransaction().execute();
  await shop.noted.publishIn(tx, "kept");
  const marked = await tx.savepoint("mark").execute();
  await shop.noted.publishIn(marked, "undone");
  await marked.rollbackToSavepoint("mark").execute();
  await tx.commit().execute();
  await expect(shop.noted.publishIn(tx, "late")).rejects.toMatchObject(refused);
  expect(await shop.delivered()).toEqual(["kept"]);
});

test("a handler's timeout replaces Prisma's own", async () => {
  const shop = await shopOn("Prisma", {
    client: { transactionOptions: { timeout: 20, maxWait: 1 } },
    subscription: { retry: { maxAttempts: 1 } },
    async handler(id, { tx }) {
      await tx.$executeRaw`SELECT pg_sleep(0.1)`;
      await shop.insert(tx, id);
    },
  });
  await shop.asked.publish(1);
  await expect.poll(shop.ids).toEqual([1]);
});

test("an extended Prisma client is told from its transactions", async () => {
  const shop = await shopOn("Prisma");
  const extended = shop.root.$extends({ client: { $greet: () => "hello" } });
  await extended.$transaction((tx) => shop.noted.publishIn(tx, "kept"));
  await expect(shop.noted.publishIn(extended, "stray")).rejects.toMatchObject(refused);
  expect(await shop.delivered()).toEqual(["kept"]);
});

test.each([
  ["Kysely", kyselyAdapter],
  ["Drizzle", drizzleAdapter],
  ["Knex", knexAdapter],
  ["Prisma", prismaAdapter],
])("the %s adapter takes only that library's root instance", async (name, adapter) => {
  const shop = await shopOn(name);
  const others = names.filter((each) => each !== name).map((other) => shop.open(other).root);
  await shop.transaction(async (tx) => {
    for (const wrong of [tx, undefined, "postgres://", ...others]) {
      expect(() => adapter(wrong)).toThrow(expect.objectContaining({ code: "invalid_config" }));
    }
  });
});
