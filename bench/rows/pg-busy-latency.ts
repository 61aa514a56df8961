import { postgresBusyLatency } from "../drivers/postgres-pipeline.ts";
import { graphileWorker, wirepactAlone } from "../drivers/postgres-stack.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

export default {
  work: "The median time from commit to handler at a steady 1,000 messages a second, between two processes of one app.",
  unit: "ms",
  lowerIsBetter: true,
  target: 1,
  peerName: `Graphile Worker ${versionOf("graphile-worker")}`,
  note: "The peer keeps no key order.",
  servers: ["postgres"],
  onPostgres: true,
  ours: postgresBusyLatency(wirepactAlone),
  peer: postgresBusyLatency(graphileWorker),
} satisfies Row;
