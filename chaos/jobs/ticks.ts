import { type Job, numberFrom } from "./job.ts";

export const everySecond = "* * * * * *";
const periodMs = 1000;

const tickUpTo = (time: number): number => time - (time % periodMs);

/** The facts are the ticks' own times, one for each commit of their handler. */
export const ticks: Job<readonly number[]> = {
  tables: "CREATE TABLE ticks (at double precision);",

  async read({ sql }) {
    return (await sql.query<{ at: number }>("SELECT at FROM ticks")).map(({ at }) => at);
  },

  async isOver(evidence, { endedAt }) {
    return (await numberFrom(evidence, "SELECT max(at) AS n FROM ticks")) >= tickUpTo(endedAt);
  },

  check(times, { app, beganAt, endedAt }, note) {
    const name = (at: number): string => `The tick of ${new Date(at).toISOString()} at ${app}`;
    const seen = new Set<number>();
    for (const at of times) {
      if (at % periodMs !== 0) note("ghosts", `${name(at)} is not on the schedule.`);
      else if (seen.has(at)) note("duplicated", `${name(at)} happened again.`);
      seen.add(at);
    }
    const first = times.reduce((least, at) => Math.min(least, tickUpTo(at)), tickUpTo(beganAt) + periodMs);
    // A later tick may still have been on its way when the replicas stopped.
    for (let at = first; at <= endedAt; at += periodMs) if (!seen.has(at)) note("lost", `${name(at)} never happened.`);
    return { ticks: seen.size };
  },
};
