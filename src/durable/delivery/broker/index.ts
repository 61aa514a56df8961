import type { Problem } from "../../../contract/errors.ts";
import type { Plan, Transport } from "../../../transports/port/transport.ts";
import type { Carrier } from "../../ports/carrier.ts";
import { BrokerLink } from "./link.ts";
import { brokerDestination, foreignOrigin, outboxHeaders } from "./wire.ts";

/** Puts the outbox and the inbox in front of a broker. */
export function carrierOver(transport: Transport): Carrier {
  return {
    name: transport.name,
    maxMessageBytes: transport.maxMessageBytes,
    check: (plan) => problemsOf(transport, plan),
    // The store names the broker too. Each row does, in case a replica that still has the mesh changes the store's mind.
    address: (expect) => ({
      destinations: [brokerDestination, ...expect],
      headers: expect.length === 0 ? undefined : { [outboxHeaders.expect]: expect.join() },
    }),
    link: (host, surroundings) => new BrokerLink(transport, host, surroundings),
  };
}

function problemsOf(transport: Transport, plan: Plan): readonly Problem[] {
  const { name, semantics, transactions } = transport;
  const subject = `durable({ remote: ${name} })`;
  const remedy = "Make the remote kafka(), rabbitmq() or mesh().";
  if (semantics.delivery !== "at-least-once" || semantics.durability !== "durable") {
    const message = `${name} is ${semantics.delivery} and ${semantics.durability}, so it could lose a committed message.`;
    return [{ subject, message, remedy }];
  }
  if (transactions !== undefined)
    return [{ subject, message: `${name} is a store's transport, not a broker.`, remedy }];
  if (plan.app === brokerDestination || plan.app === foreignOrigin) {
    return [{ subject, message: `The app name "${plan.app}" is reserved.`, remedy: "Give the app another name." }];
  }
  return transport.check?.({ ...plan, consumers: [] }) ?? [];
}
