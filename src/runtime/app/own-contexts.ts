import type { Route } from "../../transports/port/calls.ts";
import type { Consumer } from "../../transports/port/consumer.ts";
import type { Plan, Transport } from "../../transports/port/transport.ts";
import { inCleanContext, inCopiedContext } from "../handler/async-context.ts";

/**
 * Starts each of a plan's handlers in an async context of its own. A transport starts one from wherever it happens to
 * be: in some sender's call, at the end of an earlier handler, or in a callback of a connection that a stranger opened.
 */
export function withOwnContexts(via: Transport, plan: Plan): Plan {
  const enter = via.hasRequestContexts === true ? inCopiedContext : inCleanContext;
  function consumerOf(consumer: Consumer): Consumer {
    const attempt = consumer.attempt.bind(consumer);
    // A batch belongs to no one sender's request.
    const begin = consumer.batching === undefined ? enter : inCleanContext;
    return { ...consumer, attempt: (given) => begin(attempt, given) };
  }
  function routeOf(route: Route): Route {
    const [call, stream] = [route.call.bind(route), route.stream.bind(route)];
    return {
      operation: route.operation,
      call: (incoming) => enter(call, incoming),
      stream: (incoming, sink) => enter(stream, incoming, sink),
    };
  }
  return {
    ...plan,
    consumers: plan.consumers.map(consumerOf),
    served: plan.served.map((service) => ({ ...service, routes: service.routes.map(routeOf) })),
  };
}
