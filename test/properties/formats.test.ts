import { createRecordsBatch, Reader, readRecordsBatch } from "@platformatic/kafka";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { json } from "wirepact";
import { excessIn } from "../../src/codec/scan.ts";
import { fromBroker, toBroker } from "../../src/durable/delivery/broker/wire.ts";
import { seal, unseal } from "../../src/durable/outbox/envelope.ts";
import { merge, parseRecord } from "../../src/mesh/record.ts";
import { keyringOf, Tokens } from "../../src/mesh/token.ts";
import { decodeBatch, decodeReceipt, encodeBatch, encodeReceipt } from "../../src/mesh/wire.ts";
import { encodeError, readAnswer, readError, readRequest, wrap, wrapError } from "../../src/transports/grpc/wire.ts";
import { messageOf, recordOf } from "../../src/transports/kafka/messages.ts";
import { committedIn } from "../../src/transports/kafka/reading/log.ts";
import { isMessageId, isPartitionKey } from "../../src/transports/port/message.ts";
import { deliveryOf, outgoingOf } from "../../src/transports/rabbitmq/wire.ts";
import { readQuery } from "../../src/transports/rest/input/query.ts";
import { readText } from "../../src/transports/rest/input/readings.ts";
import { problemType, readProblem, writeProblem } from "../../src/transports/rest/problem.ts";
import { fromPlain, pack, toPlain, unpack } from "../../src/transports/zeromq/framing.ts";
import { packetOf } from "../../src/transports/zeromq/packet.ts";
import { holds, mutated, outcomesOf } from "./mutations.ts";

const list = (item, minLength = 1) => fc.array(item, { minLength, maxLength: 4 });
const maybe = (value) => fc.option(value, { nil: undefined });
const plain = (model) => fc.record(model, { noNullPrototype: true });
const text = fc.string({ unit: "binary" });
const name = fc.stringMatching(/^[a-z][a-z0-9]{0,8}$/);
const bytes = fc.uint8Array({ maxLength: 80, size: "max" }).map((array) => Buffer.from(array));
const id = fc.string().filter(isMessageId);
const key = maybe(text.filter(isPartitionKey));
const headers = fc.dictionary(name, fc.string(), { minKeys: 1, maxKeys: 3, noNullPrototype: true });
const label = plain({ key, headers, priority: maybe(fc.constantFrom("high", "low")), faultsTo: maybe(name) });
const envelope = fc.tuple(label, bytes).map(([own, body]) => seal(own, body));
const remote = plain({ id, event: name, ttlMs: maybe(fc.integer({ min: 0, max: 2 ** 48 })), envelope });
const message = plain({
  id,
  channel: fc.constant("noted"),
  key,
  headers,
  contentType: fc.constant(json.contentType),
  body: bytes,
});
const data = fc.oneof(text, fc.bigInt(), fc.date({ noInvalidDate: true }), list(fc.integer()));
const wireError = fc.oneof(
  plain({ code: name, message: text, declared: fc.constant(true), data }),
  plain({ code: fc.constant("invalid_data"), message: text, issues: list(plain({ path: text, message: text })) }),
);

describe("JSON", () => {
  test("a damaged body is malformed, or else a value that could have been sent", () => {
    const bodies = mutated(fc.dictionary(name, data).map((value) => json.encode({ value, $wirepact: 1 })));
    expect(outcomesOf(bodies, (body) => json.encode(json.decode(body)))).toEqual(["malformed", "read"]);
  });

  test("the scan of a long body finds its true depth, whatever its strings hold", () => {
    const tricky = fc.string({ unit: fc.constantFrom(...'[]{}"\\a') });
    const depthOf = (value) => (value instanceof Object ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0);
    holds(list(fc.jsonValue({ stringUnit: tricky })), (value) => {
      const [body, depth] = [JSON.stringify(value), depthOf(value)];
      expect([depth - 1, depth].map((limit) => excessIn(body, limit, Infinity))).toEqual(["depth", undefined]);
    });
  });

  test("a long body may be as deep as a short one", () => {
    const nested = (depth) => (depth === 0 ? new Uint8Array(200_000) : { $wirepact: nested(depth - 1) });
    const body = json.encode(nested(100));
    expect(json.encode(json.decode(body)) === body).toBe(true);
  });
});

describe("the envelope", () => {
  test("gives back its label and its body", () => {
    holds(fc.tuple(label, bytes), ([own, body]) => expect(unseal(seal(own, body))).toEqual({ label: own, body }));
  });

  test("is read or malformed once damaged", () => {
    expect(outcomesOf(mutated(envelope), unseal)).toEqual(["malformed", "read"]);
  });
});

describe("the mesh", () => {
  test("carries any batch, and its receipt", () => {
    holds(list(fc.tuple(remote, maybe(name))), (pairs) => {
      const [batch, receipt] = [pairs.map(([sent]) => sent), pairs.map(([, rejection]) => rejection)];
      expect(decodeBatch(Buffer.from(encodeBatch(batch)))).toEqual(batch);
      expect(decodeReceipt(Buffer.from(encodeReceipt(batch, receipt)), batch)).toEqual(receipt);
    });
  });

  test("reads or refuses a damaged batch or receipt", () => {
    expect(outcomesOf(mutated(list(remote).map(encodeBatch)), decodeBatch)).toEqual(["malformed", "read"]);
    const batch = fc.sample(remote, { seed: 1, numRuns: 2 });
    const receipts = mutated(fc.constant(encodeReceipt(batch, [undefined, "It is too large."])));
    expect(outcomesOf(receipts, (body) => decodeReceipt(body, batch))).toEqual(["nothing", "read"]);
  });

  test("admits no token whose claims were changed, and a token covers no other body", () => {
    const keys = keyringOf("k".repeat(32));
    const [shop, billing] = [new Tokens(keys, "prod", "shop"), new Tokens(keys, "prod", "billing")];
    const body = Buffer.from("the body of a request");
    const { token } = shop.issue("billing", body);
    const signed = (given) => given.slice(0, given.lastIndexOf("."));
    holds(mutated(fc.constant(token)).map(String), (changed) => {
      fc.pre(signed(changed.trimStart()) !== signed(token));
      expect(billing.admit(`Bearer ${changed}`)).toBeTypeOf("string");
    });
    const admission = billing.admit(`Bearer ${token}`);
    holds(mutated(fc.constant(body)), (other) => expect(admission.covers(other)).toBe(other.equals(body)));
  });
});

describe("a registry record", () => {
  const entry = plain({ event: fc.constantFrom("a", "b", "c"), isActive: fc.boolean(), revision: fc.nat() });
  const entries = fc.uniqueArray(entry, { selector: ({ revision }) => revision });
  const textOf = (subscriptions) => JSON.stringify({ app: "shop", store: "one", subscriptions });

  test("merges to the same entries in any order or grouping", () => {
    holds(fc.tuple(entries, fc.nat(5)), ([all, cut]) => {
      const { subscriptions } = parseRecord({ app: "shop", text: textOf(all) });
      expect(merge([...merge(all.slice(cut)), ...merge(all.slice(0, cut).reverse())])).toEqual(subscriptions);
      for (const { event, revision } of all)
        expect(subscriptions.find((kept) => kept.event === event).revision).toBeGreaterThanOrEqual(revision);
    });
  });

  test("is sound, or says what is wrong, once damaged", () => {
    const read = (damaged) => parseRecord({ app: "shop", text: String(damaged) }).subscriptions;
    expect(outcomesOf(mutated(entries.map(textOf)), read)).toEqual(["nothing", "read"]);
  });
});

describe("gRPC", () => {
  test("carries any items and any error", () => {
    holds(fc.tuple(list(fc.oneof(text, bytes)), wireError), ([items, error]) => {
      expect(readAnswer(wrap(items)).items.map((item) => Buffer.from(item))).toEqual(
        items.map((item) => Buffer.from(item)),
      );
      expect(Buffer.from(readRequest(wrap([items[0]])))).toEqual(Buffer.from(items[0]));
      expect(readAnswer(wrapError(error)).error).toEqual(error);
    });
  });

  test.each([
    ["request", bytes.map((body) => wrap([body])), readRequest],
    ["answer", wireError.map((error) => wrapError(error)), readAnswer],
    ["trailer", wireError.map((error) => encodeError(error)), readError],
  ])("reads a damaged %s or gives nothing", (_, samples, read) => {
    expect(outcomesOf(mutated(samples), read)).toEqual(["nothing", "read"]);
  });
});

describe("ZeroMQ", () => {
  const pub = (messages) => ({ op: "pub", channel: "noted", packets: messages.map((own) => packetOf(own)) });
  const messagesIn = ({ packets }) => packets.map((packet) => packet.read("noted"));

  test("carries any messages, packed or plain", () => {
    holds(list(list(message)), (batches) => {
      expect(unpack(pack(batches.map(pub))).map(messagesIn)).toEqual(batches);
      const parts = toPlain(pub(batches[0]), () => {}).map((frames) => frames.map((frame) => Buffer.from(frame)));
      expect(parts.map(fromPlain).flatMap(messagesIn)).toEqual(batches[0]);
    });
  });

  test("reads a damaged frame, or refuses it in its own words", () => {
    const packed = mutated(list(message).map((messages) => pack([pub(messages)])));
    const heads = mutated(message.map((own) => toPlain(pub([own]), () => {})[0][0]));
    const outcomes = [
      ...outcomesOf(packed, (frame) => unpack(frame).map(messagesIn)),
      ...outcomesOf(heads, (head) => fromPlain([head, Buffer.from("1")])),
    ];
    expect(new Set(outcomes.map((outcome) => outcome.split(":")[0]))).toEqual(new Set(["Error", "read"]));
  });
});

describe("brokers", () => {
  const origin = { channel: "noted", topicId: "t", index: 0, codecs: [json] };
  function throughKafka(messages) {
    const batch = createRecordsBatch(messages.map((own) => recordOf("noted", own)));
    const { records } = committedIn({ records: [readRecordsBatch(Reader.from(batch.buffer))] }, 0);
    return records.map((record) => messageOf(record, origin));
  }
  const deliver = (properties, content) =>
    deliveryOf({ fields: { exchange: "x", routingKey: "noted" }, properties, content }, undefined, [json]).message;

  function throughAmqp(own) {
    const { properties, body } = outgoingOf(own, {}, 65_536);
    return deliver(properties, body);
  }

  test("Kafka's records and RabbitMQ's properties carry any message", () => {
    holds(list(message), (messages) => {
      expect(throughKafka(messages)).toEqual(messages);
      expect(messages.map(throughAmqp)).toEqual(messages);
    });
  });

  test("any RabbitMQ headers give a usable message", () => {
    const names = fc.constantFrom("wirepact-id", "Wirepact-Key", "wirepact-attempt", "x-death", "toString", "own");
    holds(fc.dictionary(names, fc.oneof(fc.jsonValue(), bytes, text)), (given) => {
      const read = deliver({ headers: given }, Buffer.alloc(0));
      expect(isMessageId(read.id) && isPartitionKey(read.key ?? "")).toBe(true);
      for (const value of Object.values(read.headers)) expect(value).toBeTypeOf("string");
    });
  });

  test("an outbox's headers carry any envelope, and damaged ones are read or refused", () => {
    holds(remote, (sent) => {
      const { envelope: arrived, origin: from } = fromBroker("billing", toBroker("shop", sent));
      expect([from, unseal(arrived)]).toEqual(["shop", unseal(sent.envelope)]);
    });
    const names = fc.constantFrom("origin", "priority", "faults-to", "expires-at", "expect", "event", "group");
    const damage = ([sent, header, value]) => {
      const own = toBroker("shop", sent);
      own.headers[`wirepact-${header}`] = value;
      return unseal(fromBroker("billing", own).envelope);
    };
    expect(outcomesOf(fc.tuple(remote, names, text), damage)).toEqual(["malformed", "read"]);
  });
});

describe("REST", () => {
  test("a problem carries any error, and a damaged one is still an error", () => {
    const read = (body) => readProblem(400, problemType, Buffer.from(body));
    holds(wireError, (error) => expect(read(writeProblem(error, 400, "Bad Request"))).toEqual(error));
    holds(mutated(wireError.map((error) => writeProblem(error, 400, "Bad Request"))), (body) =>
      expect(read(body)).toMatchObject({ code: expect.any(String), message: expect.any(String) }),
    );
  });

  test("a query gives each parameter as the value that was written, and a damaged one is read or malformed", () => {
    const date = fc.date({ min: new Date(0), max: new Date("9999-01-01"), noInvalidDate: true });
    const value = fc.oneof(text, fc.maxSafeInteger(), fc.bigInt(), fc.boolean(), date);
    const queryOf = (given) => String(new URLSearchParams({ q: given?.toISOString?.() ?? String(given) }));
    const read = (query, kinds = ["number", "bigint", "boolean", "date"]) => {
      const texts = [...readQuery(String(query), () => false).members.values()].flatMap((member) => member.texts);
      return texts.flatMap((written) => kinds.map((kind) => readText(written, [{ kind }])));
    };
    const kindOf = (given) => ({ string: "text", object: "date" })[typeof given] ?? typeof given;
    holds(value, (given) => expect(read(queryOf(given), [kindOf(given)])).toEqual([given]));
    expect(outcomesOf(mutated(value.map(queryOf)), (query) => read(query))).toEqual(["malformed", "read"]);
  });
});
