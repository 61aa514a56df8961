import { calls } from "../drivers/calls.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 16_000 };

export default {
  work: "Standard unary gRPC calls, 64 at a time, beside the driver used directly.",
  unit: "calls/s",
  target: 0.9,
  peerName: `@grpc/grpc-js ${versionOf("@grpc/grpc-js")}`,
  note: "The peer sends Protocol Buffers, and its calls have no deadline.",
  ours: (trial) => calls(trial, workload, "contenders/wirepact-grpc.ts"),
  peer: (trial) => calls(trial, workload, "contenders/bare-grpc.ts"),
} satisfies Row;
