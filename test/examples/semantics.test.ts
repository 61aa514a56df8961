import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { durable } from "wirepact/durable";
import { grpcClient, grpcServer } from "wirepact/grpc";
import { kafka } from "wirepact/kafka";
import { memory } from "wirepact/memory";
import { rabbitmq } from "wirepact/rabbitmq";
import { restClient, restServer } from "wirepact/rest";
import { sqlite } from "wirepact/sqlite";
import { zeromq } from "wirepact/zeromq";
import { frameHeaders } from "../../src/transports/port/frames.ts";

/** The table in docs/reference/transports.md that begins with these words: each row's cells, by its first cell and by column. */
function table(start) {
  const blocks = readFileSync("docs/reference/transports.md", "utf8")
    .replaceAll("`", "")
    .replace(/\[(\w+)\]\(.*?\)/g, "$1")
    .replace(/ +/g, " ")
    .split("\n\n");
  const lines = blocks.find((block) => block.startsWith(start)).split("\n");
  const [[, ...columns], , ...rows] = lines.map((line) => line.slice(2, -2).split(" | "));
  const read = (cell, index) => [columns[index], { yes: true, no: false }[cell] ?? cell];
  return Object.fromEntries(rows.map(([name, ...cells]) => [name, Object.fromEntries(cells.map(read))]));
}

/** None is started, so none binds or connects. */
function transports() {
  const store = sqlite(":memory:");
  onTestFinished(() => store.close());
  const [server, client] = [{ listen: { port: 0 } }, { url: "http://127.0.0.1:1" }];
  return Object.entries({
    memory: memory(),
    restServer: restServer(server),
    restClient: restClient(client),
    grpcServer: grpcServer(server),
    grpcClient: grpcClient(client),
    kafka: kafka({ brokers: ["127.0.0.1:1"] }),
    rabbitmq: rabbitmq({ url: "amqp://127.0.0.1:1" }),
    zeromq: zeromq({ role: "server" }),
    durable: durable({ store }),
  });
}

test("the manual's semantics are the code's", () => {
  const rows = Object.entries(table("| Property |"));
  for (const [name, { semantics }] of transports()) {
    const column = name.replace(/Server|Client/, "");
    expect(Object.fromEntries(rows.map(([property, cells]) => [property, cells[column]])), name).toEqual(semantics);
  }
});

test("the manual's facets are the code's", () => {
  const actual = transports().map(([name, { facets }]) => [name, facets]);
  expect(table("| Transport |")).toEqual(Object.fromEntries(actual));
});

test("the manual lists the headers of emulated calls", () => {
  const rows = readFileSync("docs/internals/wire-formats.md", "utf8").matchAll(/^\| `(wirepact-[a-z-]+)` \|/gm);
  expect([...rows].map(([, name]) => name).sort()).toEqual(Object.values(frameHeaders).sort());
});
