import { postgresPipeline } from "../drivers/postgres-pipeline.ts";
import { pgBoss } from "../drivers/postgres-stack.ts";
import { sqlitePipeline } from "../drivers/sqlite-pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 30_000, perTransaction: 1, inFlight: 16 };

export default {
  work: "One message per business transaction, 16 at a time, between two apps over the mesh.",
  unit: "msg/s",
  target: 10,
  peerName: `pg-boss ${versionOf("pg-boss")}`,
  note: "The peer uses one PostgreSQL database, with no hop and no key order.",
  unequal: ["engine", "hop", "shared commits"],
  servers: ["postgres"],
  ours: sqlitePipeline(workload),
  peer: postgresPipeline(pgBoss, { ...workload, messages: 8000 }),
} satisfies Row;
