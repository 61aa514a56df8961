import * as v from "valibot";
import { call, createApp, service } from "wirepact";
import { msgpack } from "wirepact/msgpack";
import { restServer } from "wirepact/rest";
import { z } from "zod";
import { answer, silent } from "./capped.ts";

const fields = (text) => Object.fromEntries(Array.from({ length: 30 }, (_, index) => [`field${index}`, text]));
const zod = call({ input: z.array(z.object(fields(z.string()))) });
const valibot = call({ input: v.array(v.object(fields(v.string()))) });

answer({
  async start() {
    const via = restServer({ listen: { port: 0 } });
    const app = createApp({ name: "shop", logger: silent, codec: msgpack });
    app.serve(service("lines", { zod, valibot }), { zod() {}, valibot() {} }, { via });
    await app.start();
    return via.url;
  },
});
