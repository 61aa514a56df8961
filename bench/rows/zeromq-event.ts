import { freePort } from "../../test/servers/free-port.ts";
import { pipeline } from "../drivers/pipeline.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 200_000, perTransaction: 1, inFlight: 64 };

export default {
  work: "Events over ZeroMQ, 64 publishes at a time.",
  unit: "msg/s",
  target: 1.8,
  batched: true,
  peerName: `NestJS ${versionOf("@nestjs/microservices")}, TCP`,
  note: "NestJS has no ZeroMQ transport, so it uses its own over TCP. Neither side stores a message.",
  ours: async (trial) =>
    pipeline(trial, workload, { contender: "contenders/wirepact-zeromq.ts", options: { port: await freePort() } }),
  peer: async (trial) =>
    pipeline(trial, workload, { contender: "contenders/nestjs-tcp.ts", options: { port: await freePort() } }),
} satisfies Row;
