import grpc from "@grpc/grpc-js";
import { loadSync, type MethodDefinition, type ServiceDefinition } from "@grpc/proto-loader";
import type { Caller } from "../drivers/call-roles.ts";
import { type Desk, Receipt } from "../workload/desk.ts";
import { Order } from "../workload/order.ts";
import { protoPath } from "../workload/proto.ts";

const orders = loadSync(protoPath, { defaults: true })["shop.Orders"] as ServiceDefinition;
const method = orders.Place as MethodDefinition<object, object>;
const channelOptions = { "grpc.enable_channelz": 0, "grpc.enable_retries": 0 };

export function server(desk: Desk): Promise<string> {
  const place: grpc.handleUnaryCall<unknown, Receipt> = ({ request }, answer) =>
    answer(null, Receipt.parse(desk.place(Order.parse(request))));
  const listener = new grpc.Server(channelOptions);
  listener.addService({ place: method }, { place });
  return new Promise((resolve, reject) => {
    listener.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) =>
      error ? reject(error) : resolve(`127.0.0.1:${port}`),
    );
  });
}

export async function client(address: string): Promise<Caller> {
  const stub = new grpc.Client(address, grpc.credentials.createInsecure(), channelOptions);
  const { path, requestSerialize, responseDeserialize } = method;
  return {
    place: (order) =>
      new Promise((resolve, reject) => {
        stub.makeUnaryRequest(path, requestSerialize, responseDeserialize, order, (error, receipt) =>
          error ? reject(error) : resolve(receipt as Receipt),
        );
      }),
  };
}
