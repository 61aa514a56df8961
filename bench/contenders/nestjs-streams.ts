import {
  ClientProxyFactory,
  MessagePattern,
  type RmqOptions,
  type TcpClientOptions,
  type TcpOptions,
  Transport,
} from "@nestjs/microservices";
import { from, map, type Observable } from "rxjs";
import type { Caller } from "../drivers/call-roles.ts";
import { type Desk, Watch } from "../workload/desk.ts";
import { Order } from "../workload/order.ts";
import { startMicroservice } from "./nestjs.ts";

/** A port for NestJS's own TCP transport, or a RabbitMQ broker. */
type Options = { readonly port: number } | { readonly url: string };

function settingsOf(options: Options): (TcpOptions & TcpClientOptions) | RmqOptions {
  if ("port" in options) return { transport: Transport.TCP, options: { host: "127.0.0.1", port: options.port } };
  const socketOptions = { connectionOptions: { noDelay: true } };
  const queueOptions = { durable: true, arguments: { "x-queue-type": "quorum" } };
  return { transport: Transport.RMQ, options: { urls: [options.url], queue: "feed", queueOptions, socketOptions } };
}

export async function server(desk: Desk, options: Options): Promise<string> {
  class FeedController {
    watch(request: unknown): Observable<Order> {
      return from(desk.watch(Watch.parse(request))).pipe(map((order) => Order.parse(order)));
    }
  }
  await startMicroservice(settingsOf(options), FeedController, { watch: MessagePattern("feed.watch") });
  return "feed.watch";
}

export async function client(pattern: string, options: Options): Promise<Caller> {
  const proxy = ClientProxyFactory.create(settingsOf(options));
  await proxy.connect();
  return {
    place: () => Promise.reject(new Error("This contender only streams.")),
    watch: (request, receive) => proxy.send<Order>(pattern, request).forEach(receive),
  };
}
