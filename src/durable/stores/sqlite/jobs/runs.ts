import { WirepactError } from "../../../../contract/errors.ts";
import { turnNameOf } from "../../../../contract/event.ts";
import { turnKeyOf } from "../../../../transports/port/runs.ts";
import type { RunDropKind } from "../../../ports/reports.ts";
import type { StoredMessage } from "../../../ports/rows.ts";
import type {
  Ending,
  FirstTurn,
  Forgotten,
  KeptEvent,
  NewRun,
  RunHold,
  RunKey,
  RunReply,
  RunState,
  Runs,
  RunWrite,
  Started,
  StepJob,
  StepRecord,
} from "../../../ports/runs.ts";
import { byNumber, endingFactsOf, fromFacts, runColumns, runUpkeep, stepFactsOf, toListedRun } from "../../runs.ts";
import type { Session } from "../connection/session.ts";
import { commitFailure, synchronous } from "../connection/shared-commit.ts";
import { addDeadLetter } from "../dead-letters.ts";
import { countDrops } from "../inbox/drops.ts";
import { instanceOf } from "../inbox/inbox.ts";
import { distribute, holdUnrouted } from "../inbox/ingress.ts";
import { addRow, type LaneValues } from "../inbox/rows.ts";
import { runReportsOf } from "./run-reports.ts";
import { cancelSlot, fill } from "./slots.ts";

const keyed = "id = ? AND workflow = ? AND app = ?";
const findSql = `SELECT seq, state, news, is_cancel_requested, awaiting, message_id, source
  FROM wirepact_runs WHERE ${keyed}`;
const heldSql = `SELECT seq, news, is_cancel_requested, wake_at FROM wirepact_runs WHERE ${keyed} AND token = ?`;
const insertSql = `INSERT OR IGNORE INTO wirepact_runs (id, workflow, app, started_at, message_id, source, priority, envelope, token)
  VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`;
const openLaneSql = `SELECT id FROM wirepact_lanes l WHERE app = ? AND event = ? AND grp = ? AND is_subscribed AND paused_at IS NULL
  AND NOT EXISTS (SELECT 1 FROM wirepact_inbox i WHERE i.key = ? AND i.grp = l.grp AND i.origin = l.app AND i.app = l.app)`;
const hasLetter = "EXISTS (SELECT 1 FROM wirepact_dead_letters d WHERE d.dead_id = wirepact_runs.dead_id)";
const replayedSql = `SELECT ending FROM wirepact_runs WHERE seq = ? AND state = 'failed' AND NOT ${hasLetter}`;
const clearSql = "DELETE FROM wirepact_run_steps WHERE run = ? AND name = ?";
const wakeSql = `UPDATE wirepact_runs SET state = 'running', ended_at = NULL, expires_at = NULL, dead_id = NULL, ending = NULL
  WHERE seq = ? RETURNING message_id, priority, envelope`;
const newsSql =
  "UPDATE wirepact_runs SET news = news + 1, is_cancel_requested = is_cancel_requested OR ? WHERE seq = ?";
const holdSql = "UPDATE wirepact_runs SET state = 'running', token = ? WHERE seq = ?";
const pauseSql = "UPDATE wirepact_runs SET state = 'waiting', token = NULL, awaiting = ?, wake_at = ? WHERE seq = ?";
const endSql = `UPDATE wirepact_runs SET state = ?, token = NULL, wake_at = NULL, ended_at = ?, expires_at = ?, dead_id = ?,
  ending = ?, result = ? WHERE seq = ?`;
const stepsSql = "SELECT facts, result FROM wirepact_run_steps WHERE run = ?";
const isOverSql = "SELECT is_over FROM wirepact_run_steps WHERE run = ? AND name = ?";
const stepSql = `INSERT INTO wirepact_run_steps VALUES (?, ?, ?, ?, ?)
  ON CONFLICT DO UPDATE SET (is_over, facts, result) = (excluded.is_over, excluded.facts, excluded.result) WHERE NOT is_over`;
const keepSql = `INSERT OR IGNORE INTO wirepact_run_events (id, workflow, app, receipt, event, expires_at, content_type, body)
  VALUES (?, ?, ?, ?, ?, ?, ?, ?)`;
const takeSql = `UPDATE wirepact_run_events SET content_type = NULL, body = NULL WHERE ${keyed} AND receipt = ?`;
const peekSql = `SELECT receipt, event, content_type, body FROM wirepact_run_events INDEXED BY wirepact_run_events_kept
  WHERE ${keyed} AND content_type IS NOT NULL AND event IN (SELECT value FROM json_each(?)) ORDER BY seq LIMIT 1`;
const expired = `WHERE app = ? AND expires_at <= ? LIMIT ${runUpkeep.batch}`;
const expiredRunsSql = `SELECT seq, id, workflow, ${hasLetter} FROM wirepact_runs ${expired}`;
const expiredEventsSql = `SELECT seq, id, workflow, event FROM wirepact_run_events ${expired}`;

type Found = [number, RunState, number, number, string, string, string];
type Held = [seq: number, news: number, isCancelled: number, wakeAt: number | null];

export function runsOf(session: Session): Runs {
  const { app, sql, commits } = session;
  return {
    start: (run, hold) => commits.write(() => start(session, run, hold)),

    deliver: (key, { receipt, event, data }, keepMs) =>
      commits.write(() => {
        const run = find(session, key);
        if (run?.state === "done" || run?.state === "cancelled") {
          countDrop(session, "late-event", key, event);
          return false;
        }
        const values = [receipt, event, run ? null : Date.now() + keepMs, data.contentType, data.body];
        if (sql.run(keepSql, key.id, key.workflow, app, ...values) === 0 || run === undefined) return true;
        sql.run(newsSql, 0, run.seq);
        if (run.state === "waiting" && JSON.parse(run.awaiting).includes(event)) wake(session, key, run.seq);
        return true;
      }),

    cancel: (key) =>
      commits.write(() => {
        const run = find(session, key);
        if (run === undefined || !isLive(run.state)) return false;
        sql.run(newsSql, 1, run.seq);
        wake(session, key, run.seq);
        return true;
      }),

    hold: (hold, messageId) =>
      commits.write(() => {
        if (instanceOf(session, hold.owner) === 0) return "lost";
        const run = find(session, hold);
        if (run?.messageId !== messageId || !isLive(run.state)) return "ended";
        sql.run(holdSql, hold.token, run.seq);
        const { news, isCancelRequested, source } = run;
        return { now: Date.now(), news, isCancelRequested, source, steps: stepsOf(session, run.seq) };
      }),

    record: (hold, write) => commits.write(() => record(session, hold, write)),

    transact: (job) => commits.write(() => transact(session, job)),

    get: ({ id, workflow }) =>
      commits.read(() => {
        const query = `SELECT result, envelope, ${runColumns} FROM wirepact_runs WHERE ${keyed}`;
        const [found] = sql.rows<[Uint8Array | null, Uint8Array, ...unknown[]]>(query, id, workflow, app);
        if (found === undefined) return undefined;
        const [body, envelope, ...values] = found;
        const run = toListedRun(values);
        const { result } = fromFacts<Ending>((values.at(-1) as string | null) ?? "{}", body);
        return { ...run, result, envelope, steps: stepsOf(session, run.seq) };
      }),

    ...runReportsOf(session),

    async forget(): Promise<Forgotten> {
      const isDue = (query: string): boolean => sql.value(query, app, Date.now()) !== undefined;
      const hasWork = await commits.read(() => isDue(expiredRunsSql) || isDue(expiredEventsSql));
      return hasWork ? commits.write(() => forget(session)) : { hasMore: false, unclaimed: [] };
    },
  };
}

function countDrop(session: Session, kind: RunDropKind, { workflow, id }: RunKey, event: string): void {
  countDrops(session, kind, [{ origin: workflow, event, id }], Date.now());
}

function isLive(state: RunState): boolean {
  return state === "running" || state === "waiting";
}

function find({ app, sql }: Session, { id, workflow }: RunKey) {
  const [found] = sql.rows<Found>(findSql, id, workflow, app);
  if (found === undefined) return undefined;
  const [seq, state, news, isCancelled, awaiting, messageId, source] = found;
  return { seq, state, news, isCancelRequested: isCancelled === 1, awaiting, messageId, source };
}

function stepsOf({ sql }: Session, run: number): StepRecord[] {
  const rows = sql.rows<[string, Uint8Array | null]>(stepsSql, run);
  return rows.map(([facts, body]) => fromFacts<StepRecord>(facts, body)).sort(byNumber);
}

function start(session: Session, run: NewRun, hold: RunHold | undefined): Started | FirstTurn {
  const { app, sql } = session;
  const { id, workflow, messageId, source, priority, envelope } = run;
  const now = Date.now();
  const taker = hold && takerOf(session, hold);
  if (sql.run(insertSql, id, workflow, app, now, messageId, source, priority, envelope, taker && hold?.token) > 0) {
    if (taker !== undefined) return { now, seq: addRow(session, turnOf(app, run), taker.lane, now, taker) };
    giveTurn(session, run);
    return "started";
  }
  const known = find(session, run);
  if (known?.messageId !== messageId || known.source !== source) {
    countDrop(session, "second-start", run, run.event);
    return "dropped";
  }
  const ending = sql.value<string>(replayedSql, known.seq);
  if (ending === undefined) return "repeated";
  for (const name of fromFacts<Ending>(ending, null).clears ?? []) sql.run(clearSql, known.seq, name);
  wake(session, run, known.seq);
  return "resumed";
}

function wake(session: Session, { id, workflow }: RunKey, seq: number): void {
  for (const [messageId, priority, envelope] of session.sql.rows<[string, number, Uint8Array]>(wakeSql, seq)) {
    giveTurn(session, { id, workflow, messageId, priority, envelope });
  }
}

type TurnFacts = Omit<NewRun, "source" | "event">;

function turnOf(origin: string, { workflow, id, messageId, priority, envelope }: TurnFacts): StoredMessage {
  const [event, key] = [turnNameOf(workflow), turnKeyOf(id)];
  return { origin, event, id: messageId, key, priority, group: undefined, ttlMs: undefined, envelope };
}

function giveTurn(session: Session, run: TurnFacts): void {
  const turn = turnOf(session.app, run);
  if (!distribute(session, turn, Date.now())) holdUnrouted(session, turn, Date.now());
}

/** Who claims a new run's turn, and in which lane, if anybody may. */
function takerOf(
  session: Session,
  { workflow, id, owner: name }: RunHold,
): { lane: LaneValues; owner: number } | undefined {
  const { app, sql } = session;
  const owner = instanceOf(session, name);
  const lane = sql.value<number>(openLaneSql, app, turnNameOf(workflow), workflow, turnKeyOf(id));
  return owner === 0 || lane === undefined ? undefined : { lane: [lane, workflow], owner };
}

function record(session: Session, hold: RunHold, write: RunWrite): RunReply | undefined {
  const { app, sql } = session;
  const { id, workflow } = hold;
  const { steps, taken, peek, pause, ending, timer, death } = write;
  const held = sql.statement(heldSql).get(id, workflow, app, hold.token) as Held | undefined;
  if (held === undefined || instanceOf(session, hold.owner) === 0) return undefined;
  const [seq, news, isCancelled, wakeAt] = held;
  // A single step is checked by its own insert.
  if (steps.length > 1 && steps.some(({ name }) => sql.value(isOverSql, seq, name) === 1)) return undefined;
  const now = Date.now();
  for (const step of steps) {
    const isOver = Number(step.state !== "waiting");
    if (sql.run(stepSql, seq, step.name, isOver, stepFactsOf(step), step.result?.body) === 0) return undefined;
  }
  if (taken !== undefined) sql.run(takeSql, id, workflow, app, taken);
  const isPausing = pause?.news === news;
  if (isPausing) sql.run(pauseSql, JSON.stringify(pause.awaiting), pause.wakeAt, seq);
  if (ending !== undefined) {
    const { state, keepMs, result } = ending;
    sql.run(endSql, state, now, now + keepMs, death?.letter.id, endingFactsOf(ending), result?.body, seq);
  }
  if (isPausing && timer !== undefined) fill(session, [timer], "replace");
  else if ((isPausing || ending !== undefined) && wakeAt !== null) cancelSlot(session, turnNameOf(workflow), id);
  if (death !== undefined) addDeadLetter(session, death.message, { ...death.letter, stage: "inbox" }, now);
  return { now, news, isCancelRequested: isCancelled === 1, event: peek && firstEvent(session, hold, peek) };
}

function firstEvent({ app, sql }: Session, { id, workflow }: RunKey, names: readonly string[]): KeptEvent | undefined {
  const [found] = sql.rows<[string, string, string, Uint8Array]>(peekSql, id, workflow, app, JSON.stringify(names));
  return found && { receipt: found[0], event: found[1], data: { contentType: found[2], body: found[3] } };
}

function transact(session: Session, job: StepJob): RunReply | undefined {
  const { sql } = session;
  const { hold, cancellation } = job;
  const lost = (): WirepactError => new WirepactError("conflict", "This process no longer holds the run.");
  if (cancellation.isCancelled) throw cancellation.reason;
  // The work may commit by itself, so it must not run at all without the hold.
  if (record(session, hold, { steps: [] }) === undefined) throw lost();
  synchronous(job.work(sql.tx));
  if (!sql.db.inTransaction) return undefined;
  const steps = [job.record()];
  try {
    const reply = record(session, hold, { steps });
    if (reply !== undefined) return reply;
  } catch (cause) {
    throw commitFailure(cause);
  }
  throw lost();
}

function forget(session: Session): Forgotten {
  const { app, sql } = session;
  const now = Date.now();
  const runs = sql.rows<[number, string, string, number]>(expiredRunsSql, app, now);
  for (const [seq, id, workflow, isDeadLetter] of runs) {
    if (isDeadLetter) sql.run("UPDATE wirepact_runs SET expires_at = ? WHERE seq = ?", now + runUpkeep.reprieveMs, seq);
    else {
      sql.run("DELETE FROM wirepact_runs WHERE seq = ?", seq);
      sql.run("DELETE FROM wirepact_run_steps WHERE run = ?", seq);
      sql.run(`DELETE FROM wirepact_run_events WHERE ${keyed}`, id, workflow, app);
    }
  }
  const events = sql.rows<[number, string, string, string]>(expiredEventsSql, app, now);
  const unclaimed = events.flatMap(([seq, id, workflow, event]) => {
    const hasRun = find(session, { id, workflow }) !== undefined;
    if (hasRun) sql.run("UPDATE wirepact_run_events SET expires_at = NULL WHERE seq = ?", seq);
    else sql.run("DELETE FROM wirepact_run_events WHERE seq = ?", seq);
    return hasRun ? [] : { workflow, id, event };
  });
  for (const each of unclaimed) countDrop(session, "unclaimed-event", each, each.event);
  return { hasMore: Math.max(runs.length, events.length) === runUpkeep.batch, unclaimed };
}
