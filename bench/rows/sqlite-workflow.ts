import { busy, dbos, wirepactOn, workflowRate } from "../drivers/workflows.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

export default {
  work: "Workflow runs of three steps, 64 at a time.",
  unit: "runs/s",
  target: 20,
  peerName: `DBOS ${versionOf("@dbos-inc/dbos-sdk")}`,
  note: "The peer uses PostgreSQL. It is called directly, where Wirepact's run is started by a durable event.",
  unequal: ["engine", "shared commits"],
  servers: ["postgres"],
  ours: workflowRate(wirepactOn.sqlite, busy),
  peer: workflowRate(dbos, { ...busy, runs: 800 }),
} satisfies Row;
