import type { Follower } from "../../ports/followers.ts";
import { type Claim, type InboxRow, type Lane, pausedClaim, type Settlement } from "../../ports/rows.ts";
import type { Inbox } from "../../ports/store.ts";
import { queues } from "../states.ts";
import type { Values } from "./connection/connections.ts";
import type { Session } from "./connection/session.ts";
import { limitingOf } from "./jobs/limits.ts";
import { LowWater, type Scan } from "./low-water.ts";
import { bundleBytes, packDeadLetter, seqArray, toRow, unpack } from "./packing.ts";

const followersSql = "SELECT * FROM wirepact.read_followers($1, $2, $3, $4, $5, $6, $7, $8)";

/** Smaller batches would queue for their bundle's lock, and commit one after another. */
const minBundledBatch = 100;

/** `isReadCommitted` is of the server's default isolation. */
export function inboxOf(session: Session, transact: Inbox["transact"], isReadCommitted: boolean): Inbox {
  const marks = new Map<string, LowWater>();
  const exchangeSql = `SELECT c.*, CASE WHEN o_summary IS NOT NULL THEN ${session.announce} END
    FROM wirepact.claim(wirepact.settle($1, $2, $3, $4, $5, $6, $7), $8, $9, $10, $11, $7, $12, $13, $14) c`;

  function markOf(lane: Lane): LowWater {
    const name = laneName(lane);
    const mark = marks.get(name) ?? new LowWater();
    marks.set(name, mark);
    return mark;
  }

  /** Under a stricter isolation, a transaction would fail whenever another had changed its bundle. */
  function settlesBundles({ batches }: Claim): boolean {
    if (batches === undefined || batches.size < minBundledBatch) return false;
    return batches.isolation === undefined ? isReadCommitted : batches.isolation === "read committed";
  }

  const exchange: Inbox["exchange"] = async (lane, owner, settlements, claim) => {
    const { limit, suspects, isForTransact = false, isFromTail = false, isAhead = false } = claim;
    const mark = markOf(lane);
    const from = mark.from();
    const handled = settlements.filter(isHandled).map(({ seq }) => seq);
    const others = settlements.filter((settlement) => !isHandled(settlement)).map(packSettlement);
    const settling = [lane.group, lane.event, owner, seqArray(handled), JSON.stringify(others), seqArray(from)];
    const needsRows = isForTransact && !settlesBundles(claim);
    const claiming = [++session.calls, limit, suspects, needsRows, isFromTail, isForTransact, isAhead];
    const found = await session.query(exchangeSql, [...settling, ...claiming], { name: "exchange" });
    const last = found.pop() as Values;
    const summary: Scan | "paused" = JSON.parse(last[11] as string);
    session.wake(last.at(-1) ?? "");
    if (summary === "paused") return pausedClaim;
    mark.note(from, summary);
    const waits = summary.first.map((dueAt) => Math.max(0, (dueAt ?? Number.POSITIVE_INFINITY) - summary.now));
    const blocked = found.reduce((sum, values) => sum + (goneOf(values)?.length ?? 0), 0);
    return {
      rows: found.flatMap((values) => rowsOf(values, lane)),
      ...(blocked > 0 && { blocked }),
      hasSuspects: waits[queues.suspect] === 0,
      nextDueMs: Math.min(...waits.slice(queues.high, queues.suspect)),
    };
  };

  return {
    exchange,
    transact,
    ...limitingOf(session, rowsOf),

    async followers({ group, event }, owner, { heads, limit, maxBytes, minTtlMs }): Promise<Follower[]> {
      const values = [group, event, owner, seqArray(heads), limit, maxBytes, minTtlMs];
      const found = await session.query(followersSql, values, { name: "followers" });
      return found.map((row) => Object.assign(toRow(row), { crashes: 0, head: Number(row[10]) }));
    },

    async receive(messages, dropUnrouted): Promise<void> {
      if (messages.length > 0) await session.call("receive", [bundleBytes(messages), dropUnrouted]);
    },

    async release({ group, event }, owner, keep): Promise<void> {
      await session.pastFence(async (number) => {
        const [isFenced] = await session.call("release_rows", [group, event, owner, number, seqArray(keep)]);
        return isFenced === "t" ? undefined : true;
      });
    },

    forget: async (olderThanMs) => (await session.call("forget", [Math.ceil(olderThanMs)]))[0] === "t",
  };
}

export function laneName({ group, event }: Lane): string {
  return `${group}\t${event}`;
}

function rowsOf(values: Values, { group }: Lane): InboxRow | InboxRow[] {
  const gone = goneOf(values);
  if (gone === undefined) {
    return Object.assign(toRow(values), {
      crashes: Number(values[10]),
      crashedMsAgo: values[13] === null ? undefined : Number(values[13]),
      isUnknown: values[14] === "t",
      lastError: values[15] ?? undefined,
    });
  }
  const state = { group, crashes: 0 };
  const rows = unpack(values[9] as string, Number(values[0]) + 1, (row) => Object.assign(row, state));
  if (gone.length === 0) return rows;
  const positions = new Set(gone);
  return rows.filter((_, index) => !positions.has(index + 1));
}

/** For a bundle, the positions of the messages that have left it. */
function goneOf(values: Values): number[] | undefined {
  const array = values[12];
  return typeof array === "string" ? JSON.parse(`[${array.slice(1, -1)}]`) : undefined;
}

/** One with followers is settled among the others. */
function isHandled(settlement: Settlement): boolean {
  return settlement.kind === "handled" && settlement.followers === undefined;
}

function packSettlement(settlement: Settlement): object {
  return settlement.kind === "dead" ? { ...settlement, letter: packDeadLetter(settlement.letter) } : settlement;
}
