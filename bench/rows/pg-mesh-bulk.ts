import { postgresPipeline } from "../drivers/postgres-pipeline.ts";
import { graphileWorker, wirepactMesh } from "../drivers/postgres-stack.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 100_000, perTransaction: 100, inFlight: 4 };

export default {
  work: "100 messages per business transaction, 4 at a time, between two apps with a database each.",
  unit: "msg/s",
  target: 1.2,
  peerName: `Graphile Worker ${versionOf("graphile-worker")}`,
  note: "The peer uses one database, with no hop and no key order.",
  unequal: ["hop"],
  servers: ["postgres"],
  onPostgres: true,
  ours: postgresPipeline(wirepactMesh, workload),
  peer: postgresPipeline(graphileWorker, workload),
} satisfies Row;
