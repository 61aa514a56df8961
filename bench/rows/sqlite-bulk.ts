import { postgresPipeline } from "../drivers/postgres-pipeline.ts";
import { graphileWorker } from "../drivers/postgres-stack.ts";
import { sqlitePipeline } from "../drivers/sqlite-pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 100_000, perTransaction: 100, inFlight: 4 };

export default {
  work: "100 messages per business transaction, 4 at a time, between two apps over the mesh.",
  unit: "msg/s",
  target: 2,
  peerName: `Graphile Worker ${versionOf("graphile-worker")}`,
  note: "The peer uses one PostgreSQL database, with no hop and no key order.",
  unequal: ["engine", "hop", "shared commits"],
  servers: ["postgres"],
  ours: sqlitePipeline(workload),
  peer: postgresPipeline(graphileWorker, workload),
} satisfies Row;
