import { loadSync } from "@grpc/proto-loader";
import { call, service, stream } from "wirepact";
import { grpcServer } from "wirepact/grpc";
import { z } from "zod";
import { testApp } from "../support/apps.ts";

export const load = (options = {}) => loadSync("test/grpc/depot.proto", options);
export const proto = load({ enums: String });

const Scan = z.object({ step: z.number(), placeName: z.string() });
const Range = z.object({ count: z.number().min(0), thenFail: z.string().optional() });
const Reason = z.object({ text: z.string() });
const Parcel = z.object({
  parcelId: z.bigint(),
  size: z.enum(["SMALL", "LARGE"]),
  label: z.instanceof(Uint8Array),
  sentAt: z.date().optional(),
  offsets: z.array(z.number()),
  scan: z.record(z.string(), Scan),
  flags: z.record(z.string(), z.boolean()),
  floor: z.number().optional(),
  street: z.string().optional(),
  locker: Range.optional(),
  numbers: z.record(z.string(), z.number().or(z.bigint())).optional(),
});
const errors = { lost: Reason, already_exists: Reason };

export const Depot = service("depot.v1.Depot", {
  echo: call({ input: Parcel, output: Parcel }),
  track: stream({ input: Range, output: Scan, errors }),
  fail: call({ input: Reason, errors }),
  who: call({ output: Reason }),
});

/** Every kind of field, each number at an end of its range. */
export const parcel = {
  parcelId: 2n ** 53n + 1n,
  size: "LARGE",
  label: Buffer.of(0, 255),
  sentAt: new Date(-1500),
  offsets: [-1, 0, 300],
  scan: { first: { step: 0, placeName: "Åre 😀" } },
  flags: { "18446744073709551615": true, 0: false },
  floor: 0,
  street: "",
  numbers: {
    ...{ a: 0.1, b: 0.5, c: -(2 ** 31), d: 2 ** 32 - 1, e: 2 ** 32 - 1, f: -1 },
    ...{ g: 2n ** 64n - 1n, h: -(2n ** 63n), i: 2n ** 64n - 1n, j: -2n },
  },
};

export async function depot(options = {}, settings = {}) {
  const seen = { inputs: [], produced: 0, signals: [] };
  const handlers = {
    echo(input) {
      seen.inputs.push(input);
      return input;
    },
    async *track({ count, thenFail }, ctx) {
      seen.signals.push(ctx.signal);
      for (let step = 0; step < count; step++, seen.produced++) yield { step, placeName: "" };
      if (thenFail) throw ctx.error("lost", { text: thenFail });
    },
    async fail({ text }, ctx) {
      seen.signals.push(ctx.signal);
      if (text === "hang") await new Promise((resolve) => ctx.signal.addEventListener("abort", resolve));
      else if (text !== "") throw ctx.error(text === "twice" ? "already_exists" : "lost", { text });
    },
    who: (_, ctx) => ({ text: ctx.headers["x-user"] }),
  };
  const via = grpcServer({ proto, ...options });
  const app = testApp("depot");
  app.serve(Depot, handlers, { via, ...settings });
  await app.start();
  return { app, seen, url: via.url, address: new URL(via.url).host };
}
