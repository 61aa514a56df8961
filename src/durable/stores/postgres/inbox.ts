import { type Claimed, type InboxRow, type Lane, maxClaimBytes, type Settlement } from "../../ports/rows.ts";
import type { Inbox } from "../../ports/store.ts";
import type { Values } from "./connection/connections.ts";
import type { Session } from "./connection/session.ts";
import { LowWater, type Scan } from "./low-water.ts";
import { bundleBytes, packDeadLetter, seqArray, toRow, unpack } from "./packing.ts";

interface Summary extends Scan {
  readonly wakes: string;
}

const suspectQueue = 3;
/**
 * This many handled rows are settled beside the claim, on another connection, since settling and ingress take turns
 * and a claim need not wait for either. Settling them twice is harmless, should only one of the two calls fail.
 */
const manyHandled = 200;

export function inboxOf(session: Session, transact: Inbox["transact"]): Inbox {
  const marks = new Map<string, LowWater>();
  /** A claim beside their settlement would open them. */
  const holdingBundles = new Set<LowWater>();
  /** Numbers exchanges and releases, so that a release can fence the exchanges before it. */
  let calls = 0;

  function markOf(lane: Lane): LowWater {
    const name = laneName(lane);
    const mark = marks.get(name) ?? new LowWater();
    marks.set(name, mark);
    return mark;
  }

  const exchange: Inbox["exchange"] = async (lane, owner, settlements, { limit, suspects, isForTransact }) => {
    const mark = markOf(lane);
    const from = mark.from();
    const handled = settlements.filter(isHandled).map(({ seq }) => seq);
    const others = settlements.filter((settlement) => !isHandled(settlement)).map(packSettlement);
    const found = await session.rows("exchange", [
      ...[lane.group, lane.event, owner, ++calls, seqArray(handled), JSON.stringify(others)],
      ...[limit, maxClaimBytes, suspects, isForTransact === true, seqArray(from), session.channel, session.sender],
    ]);
    const summary: Summary = JSON.parse(found.pop()?.[11] as string);
    mark.note(from, summary);
    if (found.some(isBundle)) holdingBundles.add(mark);
    else holdingBundles.delete(mark);
    session.wake(summary.wakes);
    const waits = summary.first.map((dueAt) => Math.max(0, (dueAt ?? Number.POSITIVE_INFINITY) - summary.now));
    return {
      rows: found.flatMap((values) => rowsOf(values, lane)),
      hasSuspects: waits[suspectQueue] === 0,
      nextDueMs: Math.min(...waits.slice(0, suspectQueue)),
    };
  };

  return {
    transact,

    async receive(messages, dropUnrouted): Promise<void> {
      if (messages.length > 0) await session.call("receive", [bundleBytes(messages), dropUnrouted]);
    },

    async exchange(lane, owner, settlements, claim): Promise<Claimed> {
      const handled = settlements.filter(isHandled);
      const isOneCall = handled.length < manyHandled || claim.limit === 0 || holdingBundles.has(markOf(lane));
      if (isOneCall) return exchange(lane, owner, settlements, claim);
      const [settled, claimed] = await Promise.all([
        exchange(lane, owner, handled, { limit: 0, suspects: false }),
        exchange(
          lane,
          owner,
          settlements.filter((settlement) => !isHandled(settlement)),
          claim,
        ),
      ]);
      const nextDueMs = Math.min(settled.nextDueMs, claimed.nextDueMs);
      return claimed.rows.length === 0 && nextDueMs === 0
        ? exchange(lane, owner, [], claim)
        : { ...claimed, nextDueMs };
    },

    async release({ group, event }, owner, keep): Promise<void> {
      await session.call("release_rows", [group, event, owner, ++calls, seqArray(keep)]);
    },

    forget: async (olderThanMs) => (await session.call("forget", [Math.ceil(olderThanMs)]))[0] === "t",
  };
}

export function laneName({ group, event }: Lane): string {
  return `${group}\t${event}`;
}

function isBundle(values: Values): boolean {
  return values[12] !== null;
}

function rowsOf(values: Values, { group }: Lane): InboxRow | InboxRow[] {
  if (!isBundle(values)) {
    return Object.assign(toRow(values), {
      crashes: Number(values[10]),
      crashedMsAgo: values[13] === null ? undefined : Number(values[13]),
      isUnknown: values[14] === "t",
      lastError: values[15] ?? undefined,
    });
  }
  const gone = new Set((values[12] as string).slice(1, -1).split(",").map(Number));
  const state = { group, crashes: 0 };
  const rows = unpack(values[9] as string, Number(values[0]) + 1, (row) => Object.assign(row, state));
  return rows.filter((_, index) => !gone.has(index + 1));
}

function isHandled({ kind }: Settlement): boolean {
  return kind === "handled";
}

function packSettlement(settlement: Settlement): object {
  return settlement.kind === "dead" ? { ...settlement, letter: packDeadLetter(settlement.letter) } : settlement;
}
