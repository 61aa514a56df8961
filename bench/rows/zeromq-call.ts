import { freePort } from "../../test/servers/free-port.ts";
import { calls } from "../drivers/calls.ts";
import { versionOf } from "../harness/prepare.ts";
import type { Row } from "../harness/row.ts";

const workload = { messages: 150_000 };

export default {
  work: "Calls over ZeroMQ, 64 at a time.",
  unit: "calls/s",
  target: 1.2,
  batched: true,
  peerName: `NestJS ${versionOf("@nestjs/microservices")}, TCP`,
  note: "NestJS has no ZeroMQ transport, so it uses its own over TCP. Its calls have no deadline.",
  ours: (trial) => calls(trial, workload, "contenders/wirepact-zeromq.ts"),
  peer: async (trial) => calls(trial, workload, "contenders/nestjs-tcp.ts", { port: await freePort() }),
} satisfies Row;
