import { freePort } from "../../../test/servers/free-port.ts";
import { calls, type Workload } from "../../drivers/calls.ts";
import { versionOf } from "../../harness/prepare.ts";
import type { Row, Rows } from "../../harness/row.ts";

function row(work: string, workload: Workload, orderBytes?: number): Row {
  return {
    work: `${work}, as the messages of one .proto.${orderBytes === undefined ? "" : " An order is 16 KB as JSON."}`,
    unit: workload.perStream === undefined ? "calls/s" : "items/s",
    target: 1,
    ...(orderBytes === undefined ? {} : { orderBytes }),
    peerName: `NestJS ${versionOf("@nestjs/microservices")}`,
    note: "Both clients parse what they get. The peer's calls have no deadline, and it never pauses its producer.",
    ours: (trial) => calls(trial, workload, "contenders/wirepact-grpc-typed.ts"),
    peer: async (trial) =>
      calls(trial, workload, "contenders/nestjs-grpc.ts", { port: await freePort(), parses: true }),
  };
}

const [unary, streams] = ["Unary gRPC calls, 64 at a time", "Server streams of 1,000 orders, one stream at a time"];

export default {
  "grpc-typed": row(unary, { messages: 16_000 }),
  "grpc-typed-16kb": row(unary, { messages: 32_000 }, 16_000),
  "grpc-typed-stream": row(streams, { messages: 100_000, perStream: 1000, inFlight: 1 }),
  "grpc-typed-stream-16kb": row(streams, { messages: 100_000, perStream: 1000, inFlight: 1 }, 16_000),
} satisfies Rows;
