import { fetchClient } from "wirepact/fetch";
import { restClient, restServer } from "wirepact/rest";
import type { Caller } from "../drivers/call-roles.ts";
import { Feed, Orders } from "../workload/contract.ts";
import type { Desk } from "../workload/desk.ts";
import { callOver, serveOver } from "./wirepact-calls.ts";

export async function server(desk: Desk): Promise<string> {
  const via = restServer({ listen: { port: 0 }, streams: true });
  await serveOver(via, desk);
  return via.url;
}

export async function client(url: string, options: { readonly client: "restClient" | "fetchClient" }): Promise<Caller> {
  if (options.client === "restClient") return callOver(restClient({ url, streams: true }));
  const feed = fetchClient(Feed, { url, streams: true });
  return {
    place: fetchClient(Orders, { url }).place,
    async watch(request, receive) {
      for await (const order of feed.watch(request)) receive(order);
    },
  };
}
