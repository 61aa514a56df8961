import { describe, test } from "vitest";
import { restClient, restServer } from "wirepact/rest";
import { transportSuite } from "wirepact/testing";

const scenarios = transportSuite(restServer().semantics, () => ({
  server: () => restServer({ listen: {} }),
  client: ({ url }) => restClient({ url }),
}));

for (const { name, run } of scenarios) test(name, ({ expect }) => expect(run()).resolves.toBeUndefined());

describe("with streams: true", () => {
  const streaming = transportSuite(restServer({ streams: true }).semantics, () => ({
    server: () => restServer({ listen: {}, streams: true }),
    client: ({ url }) => restClient({ url, streams: true }),
  }));
  const added = streaming.filter(({ name }) => !scenarios.some((scenario) => scenario.name === name));
  for (const { name, run } of added) test(name, ({ expect }) => expect(run()).resolves.toBeUndefined());
});
