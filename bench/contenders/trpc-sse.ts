import { createTRPCUntypedClient, httpSubscriptionLink } from "@trpc/client";
import { initTRPC } from "@trpc/server";
import { createHTTPServer } from "@trpc/server/adapters/standalone";
import { EventSource } from "eventsource";
import type { Caller } from "../drivers/call-roles.ts";
import { type Desk, Watch } from "../workload/desk.ts";
import { Order } from "../workload/order.ts";
import { listen } from "./listen.ts";

export function server(desk: Desk): Promise<string> {
  const t = initTRPC.create();
  const watch = t.procedure.input(Watch).subscription(async function* ({ input }) {
    for (const order of desk.watch(input)) yield Order.parse(order);
  });
  return listen(createHTTPServer({ router: t.router({ watch }) }));
}

export async function client(url: string): Promise<Caller> {
  const trpc = createTRPCUntypedClient({ links: [httpSubscriptionLink({ url, EventSource })] });
  return {
    place: () => Promise.reject(new Error("This contender only streams.")),
    watch: (request, receive) =>
      new Promise<void>((onComplete, onError) => {
        trpc.subscription("watch", request, { onData: (order) => receive(order as Order), onComplete, onError });
      }),
  };
}
