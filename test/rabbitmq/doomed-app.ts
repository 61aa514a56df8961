// Prints each attempt, and dies of the message numbered 1. It ends by itself once it has given up on that.
import { writeSync } from "node:fs";
import { createApp, event } from "wirepact";
import { rabbitmq } from "wirepact/rabbitmq";
import { z } from "zod";

const [url, exchange] = process.argv.slice(2) as [string, string];
const ignore = () => {};
const app = createApp({
  name: "billing",
  logger: { debug: ignore, info: ignore, warn: ignore, error: () => app.stop() },
});
const handle = ({ n }, { attempt }) => {
  writeSync(1, `${n}:${attempt} `);
  if (n === 1) process.kill(process.pid, "SIGKILL");
};
const options = { via: rabbitmq({ url, exchange }), group: "work", retry: { maxAttempts: 3 } };
app.subscribe(event("noted", z.object({ n: z.number() })), handle, options);
await app.start();
