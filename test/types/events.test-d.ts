import type { Database } from "better-sqlite3";
import * as v from "valibot";
import { expectTypeOf } from "vitest";
import { createApp, event, type Fault, faultOf, type Semantics, type Transport } from "wirepact";
import { type Durable, durable } from "wirepact/durable";
import { sqlite } from "wirepact/sqlite";
import { z } from "zod";

type Order = { id: number; note: string };
type Weak = Semantics & {
  delivery: "at-most-once";
  ordering: "none";
  durability: "volatile";
  competing: false;
  partitioning: false;
};

const Placed = event("placed", z.object({ id: z.number(), note: z.string().default("") }), {
  partitionKey: (order) => order.id,
});
const Said = event("said", v.object({ text: v.string() }));
const store = sqlite("shop.db");
const via = durable({ store });
declare const asyncBus: Durable<{ query(sql: string): Promise<void> }, false>;
declare const weak: Transport<Weak, { publisher: true; subscribe: true; serve: false; client: false }>;
declare const callsOnly: Transport<Semantics, { publisher: false; subscribe: false; serve: true; client: true }>;
const app = createApp({ name: "shop", context: ["tenant"] });
const group = "books";
const ignore = (): void => {};

// A publisher takes the schema's input, and a handler gets its output.
const placed = app.publisher(Placed, { via, faultsTo: group });
expectTypeOf(placed.publish({ id: 1 })).toEqualTypeOf<Promise<string>>();
placed.publishMany([{ id: 1 }], { id: (order) => order.id.toFixed() });
// @ts-expect-error The id is a number.
placed.publish({ id: "1" });
// @ts-expect-error Several messages cannot share one id.
placed.publishMany([{ id: 1 }], { id: "a" });
app.subscribe(Placed, (order) => expectTypeOf(order).toEqualTypeOf<Order>(), { via, group });
app.subscribe(Said, (said) => expectTypeOf(said).toEqualTypeOf<{ text: string }>(), { via, group });
app.subscribe(faultOf(Placed), (fault) => expectTypeOf(fault).toEqualTypeOf<Fault<Order>>(), { via, group });
// @ts-expect-error The handler is for another event.
app.subscribe(Said, (_order: Order) => {}, { via, group });
// @ts-expect-error Only Wirepact publishes faults.
app.publisher(faultOf(Placed), { via });
const toLength = z.string().transform((text) => text.length);
// @ts-expect-error The subscriber could not parse this schema's output.
event("length", toLength);
// @ts-expect-error Nor this one's.
event("length", v.pipe(v.string(), v.transform(Number)));
// @ts-expect-error An object is no key.
event("keyed", z.object({}), { partitionKey: (data) => data });
event("dated", z.object({ at: z.coerce.date(), id: z.string().brand("Id"), tags: z.array(z.string()).readonly() }));

// ctx.tx is the store's handle, and exists only in a transactional handler.
app.subscribe(Placed, (_order, ctx) => expectTypeOf(ctx.tx).toEqualTypeOf<Database>(), {
  via,
  group,
  transactional: true,
});
app.subscribe(Placed, async (_order, ctx) => ctx.tx.query(""), { via: asyncBus, group, transactional: true });
app.subscribe(Placed, async () => {}, { via, group });
// @ts-expect-error It is not transactional.
app.subscribe(Placed, (_order, ctx) => ctx.tx, { via, group });
// @ts-expect-error Nor is this.
app.subscribe(Placed, (_order, ctx) => ctx.tx, { via, group, transactional: false });
// @ts-expect-error This transport has no transactions.
app.subscribe(Said, ignore, { via: weak, transactional: true });

// On SQLite a transaction is synchronous.
const transactional = { via, group, transactional: true } as const;
app.subscribe(Placed, ignore, transactional);
app.subscribe(Placed, (_order, ctx) => ctx.tx.prepare("").get(), transactional);
app.subscribe(Placed, (order) => JSON.parse(order.note), transactional);
// @ts-expect-error The handler is async.
app.subscribe(Placed, async () => {}, { via, group, transactional: true });
// @ts-expect-error The handler is async, and takes arguments.
app.subscribe(Placed, async (_order, ctx) => ctx.tx.exec(""), { via, group, transactional: true });
// @ts-expect-error The handler may return a promise.
app.subscribe(Placed, (order) => (order.id > 0 ? Promise.resolve() : undefined), transactional);
expectTypeOf(store.transaction((tx) => placed.publishIn(tx, { id: 1 }))).toEqualTypeOf<Promise<string>>();
expectTypeOf(store.transaction(ignore)).toEqualTypeOf<Promise<void>>();
expectTypeOf(store.transaction((tx) => tx.prepare("").get())).toEqualTypeOf<Promise<unknown>>();
expectTypeOf(store.transaction((tx) => tx.prepare<[], Order>("").get())).toEqualTypeOf<Promise<Order | undefined>>();
// @ts-expect-error The callback is async.
store.transaction(async () => 1);
// @ts-expect-error The callback returns a promise.
store.transaction(() => placed.publish({ id: 1 }));
expectTypeOf(placed.publishIn).returns.toEqualTypeOf<string>();
expectTypeOf(placed.publishManyIn).returns.toEqualTypeOf<string[]>();
expectTypeOf(app.publisher(Placed, { via: asyncBus }).publishIn).returns.toEqualTypeOf<Promise<string>>();
// @ts-expect-error The store is not a transaction.
placed.publishIn(store, { id: 1 });

// A registration must fit its transport.
app.subscribe(Placed, ignore, { via, group, require: { ordering: "per-partition", durability: "durable" } });
app.publisher(Placed, { via: weak, ignorePartitionKey: true });
app.subscribe(Placed, ignore, { via });
app.subscribeMany(Placed, ignore, { via, size: 10 });
// @ts-expect-error A transaction needs a group.
app.subscribe(Placed, ignore, { via, transactional: true });
// @ts-expect-error So does a limit.
app.subscribe(Placed, ignore, { via, limit: { concurrency: 1 } });
// @ts-expect-error So do faults.
app.subscribe(faultOf(Placed), ignore, { via });
// @ts-expect-error The event has no key.
app.subscribe(Said, ignore, { via, group, require: { ordering: "per-partition" } });
// @ts-expect-error Ordering matches exactly.
app.subscribe(Placed, ignore, { via, group, require: { ordering: "per-channel" } });
// @ts-expect-error The transport is volatile.
app.publisher(Said, { via: weak, require: { durability: "durable" } });
// @ts-expect-error The transport has no partitions.
app.publisher(Placed, { via: weak });
// @ts-expect-error The transport has no groups.
app.subscribe(Said, ignore, { via: weak, group });
// @ts-expect-error The transport never redelivers.
app.subscribe(Said, ignore, { via: weak, retry: { maxAttempts: 2 } });
// @ts-expect-error The transport sends no faults.
app.publisher(Said, { via: weak, faultsTo: group });
// @ts-expect-error So there are none to subscribe to.
app.subscribe(faultOf(Said), ignore, { via: weak });
// @ts-expect-error The transport carries no events.
app.publisher(Said, { via: callsOnly });
// @ts-expect-error The option is misspelt.
app.subscribe(Said, ignore, { via, group, concurency: 2 });
// @ts-expect-error The transport has no delays.
app.publisher(Said, { via: weak }).publish({ text: "" }, { delayMs: 1 });
expectTypeOf(app.publisher(Said, { via: weak })).not.toHaveProperty("publishIn");

// Only declared context values exist.
app.subscribe(Said, (_said, ctx) => expectTypeOf(ctx.values.tenant).toEqualTypeOf<string | undefined>(), {
  via,
  group,
});
expectTypeOf(app.withContext({ values: { tenant: "a" } }, () => 1)).toEqualTypeOf<number>();
// @ts-expect-error It is not declared.
app.subscribe(Said, (_said, ctx) => ctx.values.role, { via, group });
// @ts-expect-error It is not declared.
app.withContext({ values: { role: "admin" } }, ignore);
// @ts-expect-error This app declares none.
createApp({ name: "plain" }).withContext({ values: { role: "admin" } }, ignore);

const reminders = app.publisher(Said, { via });
void reminders.publishMany([{ text: "a" }], { slot: ({ text }) => text, delayMs: 1, ifPending: "keep" });
expectTypeOf(reminders.cancelIn(store.db, "a")).toEqualTypeOf<boolean>();
expectTypeOf(app.publisher(Said, { via: asyncBus }).cancelIn).returns.toEqualTypeOf<Promise<boolean>>();
// @ts-expect-error A slot needs a delay.
void reminders.publish({ text: "a" }, { slot: "a" });
// @ts-expect-error Each of several messages needs its own slot.
void reminders.publishMany([{ text: "a" }], { slot: "a", delayMs: 1 });
// @ts-expect-error Only durable has slots.
void app.publisher(Said, { via: weak }).cancel("a");
