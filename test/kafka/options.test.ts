import fc from "fast-check";
import { expect, test } from "vitest";
import { event } from "wirepact";
import { kafka } from "wirepact/kafka";
import { z } from "zod";
import { assign } from "../../src/transports/kafka/reading/assignment.ts";
import { freePort } from "../servers/free-port.ts";
import { testApp } from "../support/apps.ts";

const brokers = "127.0.0.1:1";

test.each([
  [undefined, "at least one broker"],
  [{ brokers: " , " }, "at least one broker"],
  [{ brokers: "127.0.0.1:70000" }, "entry 1"],
  [{ brokers, partitions: 0 }, "partitions"],
  [{ brokers, prefix: "a/b" }, "prefix"],
  [{ brokers, createTopics: "false" }, "createTopics"],
  [{ brokers, tls: "yes" }, "tls"],
  [{ brokers, tls: { cert: "no PEM" } }, "tls cannot be used"],
  [{ brokers, compression: "zip" }, "compression"],
  [{ brokers, sasl: { mechanism: "GSSAPI" } }, "sasl.mechanism"],
  [{ brokers, sasl: { mechanism: "plain", username: "shop" } }, "sasl.password"],
])("kafka(%j) is refused", (options, named) => {
  expect(() => kafka(options)).toThrow(
    expect.objectContaining({ code: "invalid_config", message: expect.stringContaining(named) }),
  );
});

test("a broker given as a URL is refused without showing its password", () => {
  expect(() => kafka({ brokers: ["127.0.0.1", "kafka://shop:secret@127.0.0.1"] })).toThrow(/^(?!.*secret).*entry 2/);
});

test("names that collide or are too long fail the start together, before it connects", async () => {
  const app = testApp("shop");
  const via = kafka({ brokers: `127.0.0.1:${await freePort()}`, prefix: "p".repeat(160) });
  for (const name of ["orders.placed", "orders_placed", "n".repeat(100)])
    app.publisher(event(name, z.number()), { via });
  await expect(app.start()).rejects.toMatchObject({
    code: "invalid_config",
    problems: [{ message: expect.stringContaining("collides") }, { message: expect.stringContaining("249") }],
  });
});

test("two rounds share partitions evenly, and never give one to a member while another holds it", () => {
  const owners = fc.array(fc.integer({ min: 0, max: 7 }), { minLength: 1, maxLength: 30 });
  const property = fc.property(owners, fc.integer({ min: 1, max: 6 }), (ownerOf, members) => {
    const all = [...ownerOf.keys()];
    const claims = Array.from({ length: members }, (_, member) => ({
      memberId: String(member),
      held: all.filter((index) => ownerOf[index] === member),
    }));
    const first = [...assign(claims, all.length)].map(([memberId, held]) => ({ memberId, held }));
    for (const { memberId, held } of first)
      expect(held.filter((index) => ownerOf[index] < members && String(ownerOf[index]) !== memberId)).toEqual([]);
    const shares = [...assign(first, all.length).values()];
    expect(shares.flat().sort((a, b) => a - b)).toEqual(all);
    const sizes = shares.map(({ length }) => length);
    expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
  });
  fc.assert(property, { seed: 5, numRuns: 500 });
});
