import type { LimitedLane, Limiting } from "../../../ports/limits.ts";
import { laneLimitsOf, limiting } from "../../limits.ts";
import { asReleased } from "../../states.ts";
import { rateNow, tick } from "../connection/clock.ts";
import type { Session } from "../connection/session.ts";
import { instanceOf, laneIdOf } from "../inbox/inbox.ts";
import { liveLanes } from "../instances.ts";
import { Admitting, inLine, recount } from "./admission.ts";
import { endOrphanPlaces, orphanPlaces } from "./buckets.ts";

const endedStarts = "wirepact_limit_starts WHERE app = ? AND free_at <= ?";
const signaturesSql = `SELECT DISTINCT lane, signature, grp, event, is_subscribed
  FROM wirepact_lanes l CROSS JOIN wirepact_limit_lines WHERE l.app = ? AND lane = l.id`;
const linesSql = `SELECT id FROM wirepact_limit_lines WHERE lane = ? AND signature = ? LIMIT ${limiting.returnedAtOnce}`;
const returnSql = `UPDATE wirepact_inbox SET ${asReleased}, line = NULL WHERE seq IN (SELECT seq FROM ${inLine} LIMIT ? + 0)`;
const waitingSql = `SELECT grp, event, signature, held_by, sum(waiting) FROM wirepact_lanes l CROSS JOIN wirepact_limit_lines
  WHERE l.app = ? AND lane = l.id AND held_by IS NOT NULL GROUP BY 1, 2, 3, 4`;

type SignatureValues = [lane: number, signature: string, group: string, event: string, isSubscribed: number];

export function limitingOf(session: Session): Limiting {
  const { app, sql, commits } = session;
  return {
    admit: (lane, owner, request, isForTransact) =>
      commits.write(() => {
        const instance = instanceOf(session, owner);
        const id = laneIdOf(session, lane);
        if (!instance || id === undefined) return { admitted: [], resumed: [], isHolding: false, nextDueMs: Infinity };
        const at = { group: lane.group, lane: id, owner, instance, now: tick(session) };
        return new Admitting(session, at, request).run(isForTransact);
      }),

    async tidyLimits(): Promise<boolean> {
      const hasWork = (): boolean =>
        sql.value(`SELECT 1 FROM ${endedStarts}`, app, rateNow(session)) !== undefined ||
        sql.value(`SELECT 1 FROM ${orphanPlaces}`, app) !== undefined ||
        outdated(session) !== undefined;
      return (await commits.read(hasWork)) && commits.write(() => tidy(session));
    },

    limits: () =>
      commits.read(() =>
        laneLimitsOf(liveLanes(session).flat(), sql.rows<[string, string, string, string, number]>(waitingSql, app)),
      ),
  };
}

/** A lane and signature whose lines nobody will move. */
function outdated(session: Session): SignatureValues | undefined {
  return session.sql.rows<SignatureValues>(signaturesSql, session.app).find(([, signature, group, event, isActive]) => {
    const live: LimitedLane[] = liveLanes(session).flat();
    const own = live.filter((lane) => lane.group === group && lane.event === event);
    return !isActive || (own.length > 0 && own.every(({ limits }) => limits?.signature !== signature));
  });
}

function tidy(session: Session): boolean {
  const { app, sql, wakes } = session;
  endOrphanPlaces(session);
  sql.run(`DELETE FROM ${endedStarts}`, app, rateNow(session));
  const [lane, signature] = outdated(session) ?? [];
  if (lane === undefined) return false;
  let left: number = limiting.returnedAtOnce;
  for (const [line] of sql.rows<[number]>(linesSql, lane, signature)) {
    const count = sql.run(returnSql, line, left);
    recount(session, line, -count);
    left -= count;
    if (left === 0) break;
  }
  wakes.note("inbox");
  return true;
}
