import { type RabbitmqOptions, rabbitmq } from "wirepact/rabbitmq";
import type * as calls from "../drivers/call-roles.ts";
import type * as events from "../drivers/pipeline-roles.ts";
import { callOver, serveOver } from "./wirepact-calls.ts";
import { publishOver, subscribeOver } from "./wirepact-events.ts";

export const { sender, receiver }: events.Contender<RabbitmqOptions> = {
  sender: (options) => publishOver(rabbitmq(options)),
  receiver: (options, handle) => subscribeOver(rabbitmq(options), handle),
};

export const { server, client }: calls.Contender<RabbitmqOptions & { url: string }> = {
  server: (desk, options) => serveOver(rabbitmq(options), desk).then(() => options.url),
  client: (_url, options) => callOver(rabbitmq(options)),
};
