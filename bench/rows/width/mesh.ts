import { sqlitePipeline } from "../../drivers/sqlite-pipeline.ts";
import type { Rows } from "../../harness/row.ts";

const workload = { messages: 30_000, perTransaction: 1, inFlight: 16 };

export default {
  "mesh-mounted": {
    work: "One message per business transaction, 16 at a time, to an app whose mesh is mounted in Express.",
    unit: "msg/s",
    peerName: "Wirepact, own listener",
    ours: sqlitePipeline(workload, { isMounted: true }),
    peer: sqlitePipeline(workload),
  },
} satisfies Rows;
