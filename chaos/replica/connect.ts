import { consul } from "wirepact/consul";
import type { DurableOptions } from "wirepact/durable";
import { kafka } from "wirepact/kafka";
import { localRegistry, mesh, postgresRegistry } from "wirepact/mesh";
import { rabbitmq } from "wirepact/rabbitmq";
import type { RemoteAddress } from "./protocol.ts";

export function remoteAt(address: RemoteAddress): DurableOptions["remote"] {
  if (address.kind !== "mesh") {
    return address.kind === "kafka" ? kafka({ brokers: address.nodes }) : rabbitmq({ url: address.nodes });
  }
  const { key, port, advertise, registry } = address;
  const open = { local: localRegistry, postgres: postgresRegistry, consul: (url: string) => consul({ url }) };
  return mesh({ cluster: "chaos", key, listen: { port }, advertise, registry: open[registry.kind](registry.at) });
}
