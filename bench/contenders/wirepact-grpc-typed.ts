import { loadSync } from "@grpc/proto-loader";
import { call, createApp, service, stream } from "wirepact";
import { grpcClient, grpcServer } from "wirepact/grpc";
import type { Caller } from "../drivers/call-roles.ts";
import { type Desk, Receipt, Watch } from "../workload/desk.ts";
import { Order } from "../workload/order.ts";
import { protoPath } from "../workload/proto.ts";

const proto = loadSync(protoPath);
const Orders = service("shop.Orders", {
  place: call({ input: Order, output: Receipt }),
  watch: stream({ input: Watch, output: Order }),
});

export async function server(desk: Desk): Promise<string> {
  const via = grpcServer({ proto, reflection: false });
  const app = createApp({ name: "shop" });
  app.serve(Orders, desk, { via });
  await app.start();
  return via.url;
}

export async function client(url: string): Promise<Caller> {
  const app = createApp({ name: "till" });
  const orders = app.client(Orders, { via: grpcClient({ url, proto }) });
  await app.start();
  return {
    place: (order) => orders.place(order),
    async watch(request, receive) {
      for await (const order of orders.watch(request)) receive(order);
    },
  };
}
