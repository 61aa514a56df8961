import { createServer } from "node:http";
import { createApp } from "wirepact";
import { grpcServer } from "wirepact/grpc";
import { restServer } from "wirepact/rest";
import { answer, silent } from "./capped.ts";
import { Counter } from "./contracts.ts";

const report = "x".repeat(2_000_000);
let release: () => void;
const released = new Promise<void>((resolve) => {
  release = resolve;
});
let started = 0;

/* Every limit is at its default. A call for "report" gets 2 MB, and any other is held until `release`. */
answer({
  started: () => started,
  release: () => release(),
  async start() {
    const [rest, grpc] = [restServer(), grpcServer()];
    const app = createApp({ name: "desk", logger: silent });
    const ask = async (input) => {
      started++;
      if (input !== "report") await released;
      return String(input).endsWith("report") ? report : input.length;
    };
    app.serve(Counter, { ask }, { via: [rest, grpc] });
    await app.start();
    const server = createServer(rest.handler);
    await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
    return { rest: `http://127.0.0.1:${server.address().port}`, grpc: grpc.url };
  },
});
