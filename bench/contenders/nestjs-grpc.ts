import { ClientGrpcProxy, GrpcMethod, type GrpcOptions, Transport } from "@nestjs/microservices";
import { from, lastValueFrom, map, type Observable } from "rxjs";
import type { Caller } from "../drivers/call-roles.ts";
import { type Desk, Receipt, Watch } from "../workload/desk.ts";
import { Order } from "../workload/order.ts";
import { protoPath } from "../workload/proto.ts";
import { startMicroservice } from "./nestjs.ts";

interface Orders {
  place(order: Order): Observable<Receipt>;
  watch(request: Watch): Observable<Order>;
}

function optionsFor(url: string): GrpcOptions["options"] {
  const channelOptions = { "grpc.enable_channelz": 0, "grpc.enable_retries": 0 };
  return { url, package: "shop", protoPath, loader: { defaults: true }, channelOptions };
}

/** NestJS does not tell which port it has bound, so the row finds a free one. */
export async function server(desk: Desk, { port }: { readonly port: number }): Promise<string> {
  // Parsing within the handlers is quicker than a pipe and an interceptor.
  class OrdersController {
    place(order: unknown): Receipt {
      return Receipt.parse(desk.place(Order.parse(order)));
    }
    watch(request: unknown): Observable<Order> {
      return from(desk.watch(Watch.parse(request))).pipe(map((order) => Order.parse(order)));
    }
  }

  const url = `127.0.0.1:${port}`;
  const decorators = { place: GrpcMethod("Orders"), watch: GrpcMethod("Orders") };
  await startMicroservice({ transport: Transport.GRPC, options: optionsFor(url) }, OrdersController, decorators);
  return url;
}

export async function client(url: string, { parses }: { readonly parses?: boolean }): Promise<Caller> {
  const orders = new ClientGrpcProxy(optionsFor(url)).getService<Orders>("Orders");
  if (parses) {
    return {
      place: (order) => lastValueFrom(orders.place(order)).then((receipt) => Receipt.parse(receipt)),
      watch: (request, receive) => orders.watch(request).forEach((order) => void receive(Order.parse(order))),
    };
  }
  return {
    place: (order) => lastValueFrom(orders.place(order)),
    watch: (request, receive) => orders.watch(request).forEach(receive),
  };
}
