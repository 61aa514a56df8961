import { AsyncResource } from "node:async_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { type App, event } from "wirepact";
import type { Durable } from "wirepact/durable";
import { z } from "zod";
import { type Answer, after } from "../../examples/orders/database.ts";
import { type Deed, writeDeed } from "../journal.ts";
import type { Random } from "../random.ts";
import { asideOf, type Misdeed } from "../topology.ts";
import { batcher } from "./batcher.ts";
import type { ReplicaDatabase } from "./database.ts";
import { plannedFailure } from "./fates.ts";
import type { ReplicaSettings } from "./protocol.ts";

interface Turn {
  readonly tx: unknown;
  readonly uid: string;
  readonly attempt: number;
  /** The write that every handler makes. On PostgreSQL it is a lazy query. */
  record(): unknown;
}

/** Each is the end of a transactional handler, which returns its result. */
export type Misdeeds = Record<Misdeed, (turn: Turn) => unknown>;

const asideSql = "INSERT INTO asides VALUES ($1)";
const contestSql = "INSERT INTO contests VALUES ($1) ON CONFLICT DO NOTHING";
const oddStates = ["AC001", "PT402", "XX000", "40001"];

/**
 * Whatever a misdeed writes or publishes on the side ends as a row of `asides`, if it takes effect. The journal says
 * what was tried, since a rollback would erase that from a table.
 */
export function misdeeds(
  app: App,
  via: Durable,
  db: ReplicaDatabase,
  settings: ReplicaSettings,
  random: Random,
): Misdeeds {
  const Aside = event(
    `chaos.aside.${settings.app}`,
    z.object({ uid: z.string(), isContested: z.boolean().optional() }),
  );
  const asides = app.publisher(Aside, { via });
  const enqueue = batcher((uids: string[]) =>
    asides.publishMany(
      uids.map((uid) => ({ uid })),
      { standalone: true },
    ),
  );
  const stranger = new AsyncResource("Stranger");
  const isSync = settings.store.kind === "sqlite";
  let offers = 0;

  function tell(misdeed: Misdeed, uid: string, answer: Deed["answer"] = "done"): void {
    writeDeed(settings.journal, { misdeed, uid, library: settings.library, answer });
  }

  /** Notes how a call ends, and lets the handler go on. */
  function ask(misdeed: Misdeed, uid: string, call: () => Promise<unknown>): Answer<void> {
    const answered = (async () => call())().then(
      () => tell(misdeed, uid, "accepted"),
      (error) => tell(misdeed, uid, String(error.code)),
    );
    return isSync ? undefined : answered;
  }

  async function offer(): Promise<void> {
    const uid = asideOf("batcher", `${settings.name}:${++offers}`);
    tell("batcher", uid, "offered");
    await enqueue(uid).then(
      () => tell("batcher", uid),
      () => {},
    );
  }

  /** The handler that follows this with a failure gives a write that escapes its transaction two chances to show. */
  function failOnce({ attempt }: Turn): void {
    if (attempt === 1) throw plannedFailure;
  }

  /** Most misdeeds come after the handler's own write. */
  function written(misdeed: (turn: Turn) => Answer<unknown>): (turn: Turn) => unknown {
    return (turn) => after(isSync ? turn.record() : Promise.resolve(turn.record()), () => misdeed(turn));
  }

  /** Half of these handlers hide the error that they get. */
  function ending(misdeed: Misdeed, sql: string): (turn: Turn) => unknown {
    return written(({ tx, uid }) => {
      tell(misdeed, uid);
      const ended = db.run(tx, sql);
      return ended instanceof Promise && random.chance(0.5) ? ended.catch(() => {}) : ended;
    });
  }

  /** A row that commits after this transaction's snapshot makes its insert fail, unless its isolation is too weak. */
  async function contest(tx: unknown, uid: string): Promise<void> {
    await db.run(tx, asideSql, uid);
    if ((await db.rival?.(contestSql, uid)) !== 1) return;
    try {
      await db.run(tx, contestSql, uid);
    } catch (error) {
      if (/could not serialize|write ?conflict/i.test(`${error} ${(error as Error).cause}`)) tell("contest", uid);
      throw error;
    }
    tell("contest", uid, "accepted");
  }

  app.subscribe(Aside, ({ uid, isContested }, { tx }) => (isContested ? contest(tx, uid) : db.run(tx, asideSql, uid)), {
    via,
    group: "asides",
    transactional: true,
    isolation: isSync ? undefined : "serializable",
    retry: { initialDelayMs: 20, maxDelayMs: 100 },
  });

  return {
    lazy({ uid, record }) {
      tell("lazy", uid);
      return record();
    },

    sibling: written(({ tx, uid, attempt }) => {
      if (attempt > 1) return undefined;
      const aside = { uid: asideOf("sibling", uid) };
      const goOn = async (): Promise<void> => {
        await sleep(random.between(0, 30));
        const acts = [
          () => db.run(tx, asideSql, aside.uid),
          () => asides.publishIn(tx, aside),
          () => asides.publish(aside),
        ];
        for (const act of acts) await (async () => act())().catch(() => {});
        tell("sibling", uid);
      };
      return Promise.all([Promise.reject(plannedFailure), goOn()]);
    }),

    publish: written((turn) => {
      const asked = ask("publish", turn.uid, () => asides.publish({ uid: asideOf("publish", turn.uid) }));
      return after(asked, () => failOnce(turn));
    }),

    nested: written(({ uid }) =>
      ask("nested", uid, () => db.transaction((inner) => db.run(inner, asideSql, asideOf("nested", uid)))),
    ),

    batcher: written((turn) => {
      if (turn.attempt > 1) return undefined;
      const offered = Promise.all([offer(), stranger.runInAsyncScope(offer)]);
      return after(isSync ? undefined : offered, () => failOnce(turn));
    }),

    commit: ending("commit", "COMMIT"),
    rollback: ending("rollback", "ROLLBACK"),

    veto: written(({ tx, uid }) =>
      after(db.run(tx, "INSERT INTO vetoes VALUES ($1)", random.pick(oddStates)), () => tell("veto", uid)),
    ),

    contest: written(({ tx, uid }) => asides.publishIn(tx, { uid: asideOf("contest", uid), isContested: true })),

    // Every server has this role, and it may touch none of the tables.
    role: written(({ tx, uid }) => after(db.run(tx, "SET LOCAL ROLE pg_monitor"), () => tell("role", uid))),
  };
}
