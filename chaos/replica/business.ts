import { type App, event, faultOf } from "wirepact";
import type { Durable } from "wirepact/durable";
import { z } from "zod";
import { type Answer, after } from "../../examples/orders/database.ts";
import type { Random } from "../random.ts";
import { fates, isMisdeed, routes } from "../topology.ts";
import { trueNow } from "./clock.ts";
import type { ReplicaDatabase } from "./database.ts";
import { dealer, meetFate } from "./fates.ts";
import { misdeeds } from "./misdeeds.ts";
import type { ReplicaSettings } from "./protocol.ts";

/** `seq` is the message's place in its key's order. A delayed message has none. */
const Note = z.object({
  origin: z.string(),
  uid: z.string(),
  key: z.string(),
  seq: z.number().nullable(),
  fate: z.enum(fates),
  sentAt: z.number(),
});
export type Note = z.infer<typeof Note>;

const Ordered = event("chaos.ordered", Note, { partitionKey: (note) => note.key });
const Receipted = event("chaos.receipted", Note, { partitionKey: (note) => note.key });

const retry = { maxAttempts: 6, initialDelayMs: 20, maxDelayMs: 100 };
const receiptShare = 0.2;

/** Records the messages and publishes them, in the caller's transaction. */
export type Send = (tx: unknown, notes: readonly Note[], delayMs?: number) => Answer<unknown>;

/** Gives the app its publisher and its handlers. */
export function register(app: App, via: Durable, db: ReplicaDatabase, settings: ReplicaSettings, random: Random): Send {
  const isHub = settings.app === "hub";
  const [outgoing, incoming] = isHub ? [Receipted, Ordered] : [Ordered, Receipted];
  const owed = routes.filter(({ origin }) => origin === settings.app).map(({ subscriber }) => subscriber);
  // On a broker, the load begins after every app has subscribed. The registry may take longer to tell.
  const expect = settings.remote.kind === "mesh" && settings.variant !== "noRemote" && isHub ? owed : [];
  const publisher = app.publisher(outgoing, { via, faultsTo: "faults", expect });
  const nextFate = dealer(settings.store.kind, random);
  let receipts = 0;

  const send: Send = (tx, notes, delayMs) => {
    const rows = notes.map((_, row) => `(${[1, 2, 3, 4, 5, 6].map((column) => `$${row * 6 + column}`)})`);
    const values = notes.flatMap(({ uid, key, seq, fate, sentAt }) => [uid, key, seq, fate, sentAt, settings.library]);
    const recorded = db.run(tx, `INSERT INTO sent VALUES ${rows}`, ...values);
    return after(recorded, () => publisher.publishManyIn(tx, notes, { delayMs }));
  };

  function record(tx: unknown, { origin, uid, fate, sentAt }: Note, run = db.run): unknown {
    const sql = "INSERT INTO handled (origin, uid, fate, sent_at, at, library) VALUES ($1, $2, $3, $4, $5, $6)";
    return run(tx, sql, origin, uid, fate, sentAt, trueNow(), settings.library);
  }

  function answer(tx: unknown, { origin, key, seq }: Note): Answer<unknown> {
    if (!isHub || !random.chance(receiptShare)) return undefined;
    const uid = `${settings.name}:r${++receipts}`;
    return send(tx, [{ origin: "hub", uid, key: `${origin}/${key}`, seq, fate: nextFate(), sentAt: trueNow() }]);
  }

  app.subscribe(
    faultOf(outgoing),
    ({ data: { origin, uid, sentAt }, app: subscriber }, { tx }) =>
      db.run(tx, "INSERT INTO faults VALUES ($1, $2, $3, $4, $5)", origin, uid, subscriber, sentAt, trueNow()),
    { via, group: "faults", transactional: true },
  );
  if (settings.variant === "noGroup") return send;

  if (routes.some(({ subscriber, isTransactional }) => subscriber === settings.app && isTransactional)) {
    const misbehave = misdeeds(app, via, db, settings, random);
    app.subscribe(
      incoming,
      // It fails last, so that there is a row, and perhaps a message, to roll back.
      (note, { tx, attempt }) => {
        const { uid, fate } = note;
        if (isMisdeed(fate)) {
          const act = (): unknown => misbehave[fate]({ tx, uid, attempt, record: () => record(tx, note, db.lazy) });
          // A promise around a lazy query would await it in Wirepact's place.
          return fate === "lazy" ? act() : after(answer(tx, note), act);
        }
        const written = after(record(tx, note), () => answer(tx, note));
        return after(written, () => meetFate(fate, attempt, settings.blows));
      },
      { via, group: "ledger", transactional: true, retry },
    );
  } else {
    app.subscribe(
      incoming,
      async (note, { attempt }) => {
        meetFate(note.fate, attempt, settings.blows);
        await db.transaction((tx) => record(tx, note));
      },
      { via, group: "ledger", retry },
    );
  }

  return send;
}
