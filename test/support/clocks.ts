import { onTestFinished } from "vitest";
import { query } from "./databases.ts";

/** The clock that a database's stores go by, for one test: this process's on SQLite, and the server's on PostgreSQL. */
export function clockOf({ description }) {
  let offsetMs = 0;
  if (description.kind === "sqlite") {
    const { now } = Date;
    Date.now = () => now() + offsetMs;
    onTestFinished(() => {
      Date.now = now;
    });
  }
  return {
    async step(ms) {
      offsetMs += ms;
      if (description.kind === "sqlite") return;
      await query(
        description.url,
        `CREATE OR REPLACE FUNCTION wirepact.now_ms() RETURNS bigint LANGUAGE sql
        AS 'SELECT floor(date_part(''epoch'', clock_timestamp()) * 1000)::bigint + ${offsetMs}'`,
      );
    },
  };
}
