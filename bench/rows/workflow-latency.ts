import { dbos, wirepactOn, workflowLatency } from "../drivers/workflows.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

export default {
  work: "The median time of a workflow run of three steps, one at a time, on PostgreSQL.",
  unit: "ms",
  lowerIsBetter: true,
  target: 1,
  peerName: `DBOS ${versionOf("@dbos-inc/dbos-sdk")}`,
  note: "The peer is called directly, where Wirepact's run is started by a durable event.",
  servers: ["postgres"],
  onPostgres: true,
  ours: workflowLatency(wirepactOn.pg),
  peer: workflowLatency(dbos),
} satisfies Row;
