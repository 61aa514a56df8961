import {
  allStages,
  type Counts,
  type Stage,
  type Traffic,
  type WaitingRow,
  type Whereabouts,
} from "../../ports/reports.ts";
import { maxClaimBytes } from "../../ports/rows.ts";
import type { Reports, WorkStage } from "../../ports/store.ts";
import { labelColumns, labelsSql, toSighting, toWhereabouts } from "../results.ts";
import { claimableQueues, queues } from "../states.ts";
import { longAnswerMs } from "./connection/connections.ts";
import type { Session } from "./connection/session.ts";
import { hasFragment, isStorable } from "./dead-letters.ts";
import { unpacked } from "./functions/basics.ts";
import { is, outboxQueues } from "./states.ts";
import { seqStep } from "./tables/version-1.ts";

const now = "(SELECT wirepact.now_ms())";
const isDue = `(queue = ${outboxQueues.due} OR available_at <= ${now})`;
const live = `wirepact.instances WHERE app = $1 AND expires_at >= ${now}`;
const unsettled = `wirepact.inbox WHERE app = $1 AND (${is.settled}) IS NOT TRUE`;
/** The queue that a bundle's messages would have as rows. */
const bundleQueue = `CASE WHEN owner IS NULL THEN ${queues.normal} ELSE ${queues.claimed} END`;
const age = (since: string): string =>
  `CASE WHEN ${since} IS NOT NULL THEN greatest(0, ${now} - ${since}) END AS "oldestAgeMs"`;
const listOf = (query: string): string => `(SELECT coalesce(json_agg(entry), '[]') FROM (${query}) entry)`;

/** One statement, so that a message on the move is counted once. */
const statusSql = `WITH counted AS (SELECT * FROM wirepact.outbox_status($1, ${now}, $2)) SELECT json_build_object(
  'instances', (SELECT count(*) FROM ${live}),
  'outbox', o_outbox,
  'slots', o_slots,
  'unrouted', ${listOf(`
    SELECT o_event COLLATE "C" AS event, o_count AS waiting, ${age("o_since")} FROM wirepact.tally_unrouted($1, $2) ORDER BY 1`)},
  'destinations', ${listOf(`
    SELECT destination, coalesce(events, '{}') AS events, coalesce(waiting, 0) AS waiting, ${age("since")},
      (SELECT held_because FROM wirepact.destinations d WHERE app = $1 AND d.destination = held.destination) AS "heldBecause"
    FROM (SELECT destination, array_agg(event ORDER BY event) AS events FROM wirepact.owed WHERE app = $1 AND is_active GROUP BY 1) owed
    FULL JOIN (SELECT o_destination COLLATE "C" AS destination, o_count AS waiting, o_since AS since FROM wirepact.tally_deliveries($1, $2)) held
    USING (destination) ORDER BY destination`)},
  'groups', ${listOf(`
    SELECT grp AS "group", coalesce(events, '{}') AS events,
      (SELECT count(*) FROM ${live} AND lanes @> jsonb_build_array(jsonb_build_object('group', grp))) AS instances,
      coalesce(waiting, 0) AS waiting, coalesce(running, 0) AS running, coalesce(retrying, 0) AS retrying,
      coalesce(blocked, 0) AS blocked, ${age("since")}
    FROM (SELECT grp, array_agg(event ORDER BY event) AS events FROM wirepact.lanes WHERE app = $1 AND is_active GROUP BY 1) wanted
    FULL JOIN (
      SELECT o_group COLLATE "C" AS grp, sum(o_count) AS waiting, sum(o_running) AS running, min(o_since) AS since,
        sum(o_retrying) AS retrying, sum(o_blocked) AS blocked FROM wirepact.tally_inbox($1, $2) GROUP BY 1
    ) held USING (grp) ORDER BY grp`)},
  'deadLetters', (SELECT count(*) FROM wirepact.dead_letters WHERE app = $1)) FROM counted`;

/** For each stage: a row's state, lane, attempts and last failure, and the app's rows `m`. */
const stages: Record<Stage, { readonly progress: string; readonly rows: string }> = {
  outbox: {
    progress: `CASE WHEN ${isDue} THEN 'waiting' ELSE 'delayed' END, NULL, 0, NULL`,
    rows: `wirepact.outbox o, ${unpacked("wirepact.")} WHERE o.app = $1`,
  },
  unrouted: { progress: "'waiting', NULL, 0, NULL", rows: "wirepact.unrouted m WHERE app = $1" },
  delivery: {
    progress: "CASE WHEN attempts > 0 THEN 'retrying' ELSE 'waiting' END, destination, attempts, reason",
    rows: `wirepact.deliveries o, ${unpacked("wirepact.")} WHERE o.app = $1`,
  },
  inbox: {
    progress: `CASE WHEN ${is.claimed} THEN 'running' WHEN ${is.blocked} THEN 'blocked'
      WHEN queue = ${queues.limited} THEN 'limited' WHEN attempts > 0 THEN 'retrying' ELSE 'waiting' END, grp, attempts, reason`,
    rows: `(
      SELECT seq, origin, event, id, envelope, created_at, grp, queue, attempts, reason FROM ${unsettled}
      UNION ALL SELECT m.seq + 1, m.origin, m.event, m.id, m.envelope, m.created_at, o.grp, ${bundleQueue}, 0, NULL
      FROM (SELECT *, NULL::bigint AS expires_at FROM wirepact.inbox_bundles WHERE app = $1) o, ${unpacked("wirepact.")}
      WHERE (m.seq + 1 - o.seq = ANY (gone)) IS NOT TRUE
    ) m WHERE true`,
  },
};
const sightings = (stage: Stage, more = ""): string =>
  `SELECT '${stage}', origin, event, m.created_at, ${stages[stage].progress}${more} FROM ${stages[stage].rows}`;

const deadSightings = (more = ""): string => `SELECT 'dead-letter', origin, event, created_at, 'dead',
  CASE stage WHEN 'inbox' THEN grp WHEN 'delivery' THEN destinations[1] END, attempts, reason${more}
  FROM wirepact.dead_letters WHERE app = $1`;

const findSql = `${sightings("outbox")} AND strpos(lines, $2) > 0 AND id = $2
  UNION ALL ${sightings("unrouted")} AND id = $2
  UNION ALL ${sightings("delivery")} AND strpos(lines, $2) > 0 AND id = $2
  UNION ALL SELECT 'ingress', split_part(name, E'\\t', 2), split_part(name, E'\\t', 3), received_at, 'received', NULL, 0, NULL
    FROM wirepact.ingress WHERE app = $1 AND name > $2 || E'\\t' AND name < $2 || E'\\n'
  UNION ALL ${sightings("inbox")} AND id = $2
  UNION ALL ${deadSightings()} AND id = $2`;
/** `IS TRUE` makes the ids a hash table, where a join might read a stage once for each of them. */
const locateSql = [
  ...allStages.map((stage) => `${sightings(stage, ", id")} AND (id IN (SELECT unnest($2::text[]))) IS TRUE`),
  `${deadSightings(", id")} AND id = ANY ($2)`,
].join(" UNION ALL ");

const seen = "stage, origin, event, since, state, lane, attempts, reason";
const scanSql = (stage: Stage): string => `SELECT ${seen}, seq, id, encode(envelope, 'hex') FROM (
  SELECT *, sum(octet_length(envelope)) OVER (ORDER BY seq) - octet_length(envelope) AS before FROM (
    ${sightings(stage, ", m.seq, id, envelope")} AND m.seq > $3 AND ${hasFragment("$2", "id", ...labelsSql(...labelColumns[stage]))} ORDER BY m.seq LIMIT $4
  ) found (${seen})
) summed WHERE before < ${maxClaimBytes} ORDER BY seq`;

const trafficSql = `SELECT split_part(name, E'\\t', 2), split_part(name, E'\\t', 3), count(*) FROM (
  SELECT name FROM wirepact.ingress WHERE app = $1 AND received_at > ${now} - $2 ORDER BY received_at DESC LIMIT $3
) newest GROUP BY 1, 2 ORDER BY 1, 2`;

const inLanes = `lane = ANY (ARRAY(
  SELECT id FROM wirepact.lanes WHERE app = $1 AND paused_at IS NULL
    AND $3::jsonb @> jsonb_build_array(jsonb_build_object('group', grp, 'event', event))))`;
const pendingSql: Record<WorkStage, string> = {
  outbox: `(SELECT FROM wirepact.outbox WHERE app = $1 AND queue = ${outboxQueues.due} AND seq <= $2 ORDER BY seq LIMIT 1) UNION ALL
    (SELECT FROM wirepact.outbox WHERE app = $1 AND available_at <= ${now} AND seq + 0 <= $2 ORDER BY available_at LIMIT 1)`,
  delivery: "SELECT FROM wirepact.deliveries WHERE app = $1 AND seq <= $2 LIMIT 1",
  inbox: `SELECT FROM wirepact.inbox WHERE queue IN (${[...claimableQueues, queues.claimed, queues.settled, queues.limited]}) AND ${inLanes}
    AND available_at <= (SELECT wirepact.steady_ms()) AND seq + 0 <= $2
    UNION ALL SELECT FROM wirepact.inbox_bundles WHERE app = $1 AND seq <= $2 AND ${inLanes} LIMIT 1`,
};

/** The outbox's key has the queue before the number, so each queue's last row is found apart. */
const lastRowSql: Record<WorkStage, string> = {
  outbox: `SELECT max(seq) FROM unnest(ARRAY[${Object.values(outboxQueues)}]) q,
    LATERAL (SELECT seq FROM wirepact.outbox WHERE app = $1 AND queue = q ORDER BY seq DESC LIMIT 1) last`,
  delivery: "SELECT max(seq) FROM wirepact.deliveries WHERE app = $1",
  inbox:
    "SELECT greatest(max(seq), (SELECT max(seq) FROM wirepact.inbox_bundles WHERE app = $1)) FROM wirepact.inbox WHERE app = $1",
};

/** The end of the last row's numbers, which the messages of a bundle keep when they become rows. */
const lastSeqSql = (stage: WorkStage): string =>
  `SELECT ((${lastRowSql[stage]}) - 1) / ${seqStep} * ${seqStep} + ${seqStep}`;

export function reportsOf(session: Session): Reports {
  return {
    async ping(): Promise<void> {
      // It locks no row and writes nothing, but a read-only server refuses it.
      await session.query("SELECT FROM wirepact.apps WHERE id = $1 LIMIT 0 FOR KEY SHARE");
    },

    async status(limit = Number.MAX_SAFE_INTEGER): Promise<Counts> {
      const [row] = await session.query(statusSql, [limit]);
      return { app: session.app, ...(withoutNulls(JSON.parse(row?.[0] as string)) as Omit<Counts, "app">) };
    },

    find: async (messageId) =>
      isStorable(messageId) ? (await session.query(findSql, [messageId])).map(toSighting) : [],

    async locate(messageIds): Promise<Whereabouts[]> {
      return (await session.query(locateSql, [messageIds.filter(isStorable)], { ms: longAnswerMs })).map(toWhereabouts);
    },

    async scan(stage, fragments, after, limit): Promise<WaitingRow[]> {
      const rows = await session.query(scanSql(stage), [fragments, after, limit], { ms: longAnswerMs });
      return rows.map((values) => {
        const [seq, messageId, envelope] = values.slice(8) as [string, string, string];
        return { ...toSighting(values), stage, seq: Number(seq), messageId, envelope: Buffer.from(envelope, "hex") };
      });
    },

    async traffic(withinMs, limit): Promise<Traffic[]> {
      const rows = (await session.query(trafficSql, [withinMs, limit])) as [string, string, string][];
      return rows.map(([origin, event, count]) => ({ origin, event, count: Number(count) }));
    },

    lastSeq: async (stage) => Number((await session.query(lastSeqSql(stage)))[0]?.[0]),

    isPending: async (stage, lanes, through) =>
      (await session.query(pendingSql[stage], stage === "inbox" ? [through, JSON.stringify(lanes)] : [through]))
        .length > 0,
  };
}

function withoutNulls(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value ?? undefined;
  if (Array.isArray(value)) return value.map(withoutNulls);
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, withoutNulls(member)]));
}
