import { Gatherer } from "../../transports/kit/many/gatherer.ts";
import type { Link, Plan, Transport } from "../../transports/port/transport.ts";

/** Links a plan whose batches are gathered outside the transport, unless it has none or gathers its own. */
export function linkWithGathering(via: Transport, plan: Plan, linkOf: (plan: Plan) => Link): Link {
  if (via.gathersBatches === true || plan.consumers.every(({ batching }) => batching === undefined))
    return linkOf(plan);
  const gatherers = plan.consumers.map((consumer) => consumer.batching && new Gatherer(consumer, consumer.batching));
  const link = linkOf({ ...plan, consumers: plan.consumers.map((own, index) => gatherers[index]?.consumer ?? own) });
  return {
    open: () => link.open(),
    listen: () => link.listen(),
    readiness: () => link.readiness(),
    drain(deadline): Promise<void> {
      for (const gatherer of gatherers) gatherer?.drain();
      return link.drain(deadline);
    },
    close: (deadline) => link.close(deadline),
    publish: link.publish?.bind(link),
    publishIn: link.publishIn?.bind(link),
    runs: link.runs,
    cancel: link.cancel?.bind(link),
    cancelIn: link.cancelIn?.bind(link),
    call: link.call?.bind(link),
    stream: link.stream?.bind(link),
    backlog: link.backlog?.bind(link),
  };
}
