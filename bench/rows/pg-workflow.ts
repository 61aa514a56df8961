import { busy, dbos, wirepactOn, workflowRate } from "../drivers/workflows.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

export default {
  work: "Workflow runs of three steps, 64 at a time.",
  unit: "runs/s",
  target: 10,
  peerName: `DBOS ${versionOf("@dbos-inc/dbos-sdk")}`,
  note: "The peer is called directly, where Wirepact's run is started by a durable event.",
  unequal: ["shared commits"],
  servers: ["postgres"],
  onPostgres: true,
  ours: workflowRate(wirepactOn.pg, { ...busy, runs: 5000 }),
  peer: workflowRate(dbos, { ...busy, runs: 800 }),
} satisfies Row;
