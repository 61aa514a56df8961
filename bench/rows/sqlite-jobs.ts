import { onOneFile, singly, wirepactJobs } from "../drivers/jobs.ts";
import { pipeline } from "../drivers/pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const layout = { inOneProcess: true };

export default {
  work: "Single publishes, 64 at a time, handled in the same process.",
  unit: "msg/s",
  target: 5,
  peerName: `plainjob ${versionOf("plainjob")}`,
  note: "The peer commits each write by itself, where Wirepact shares commits.",
  unequal: ["shared commits"],
  ours: (trial) => pipeline(trial, singly(40_000), onOneFile(trial, wirepactJobs, layout)),
  peer: (trial) => pipeline(trial, singly(6000), onOneFile(trial, "contenders/plainjob.ts", layout)),
} satisfies Row;
