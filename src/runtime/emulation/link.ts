import { maxTimerMs } from "../../contract/numbers.ts";
import { isThenable } from "../../flow/maybe.ts";
import { serviceChannel } from "../../transports/port/calls.ts";
import { alreadyHandled, type Consumer, once } from "../../transports/port/consumer.ts";
import type { Link, Plan, Transport } from "../../transports/port/transport.ts";
import { currentScope } from "../handler/scope.ts";
import { Port, readFrame } from "./frames.ts";
import { Requester } from "./requester.ts";
import { Responder } from "./responder.ts";

/** Links an app to a transport, adding calls and streams where it has only publish/subscribe. */
export function linkWithCalls(via: Transport, plan: Plan): Link {
  const { served, called } = plan;
  if (via.semantics.nativeRequestReply || served.length + called.length === 0) return via.link(plan);
  const port = new Port(plan.app, () => link);
  const requester = new Requester(port);
  const responder = new Responder(port, plan.logger, via.semantics);
  const servesStreams = served.some(({ routes }) => routes.some(({ operation }) => operation.kind === "stream"));
  const frames = called.length > 0 || servesStreams ? [frameConsumer(port, requester, responder)] : [];
  const link: Link = via.link({
    ...plan,
    channels: [...plan.channels, ...called.map(serviceChannel)],
    consumers: [...plan.consumers, ...served.map((service) => responder.consumerOf(service)), ...frames],
  });
  return {
    open: () => link.open(),
    listen: () => link.listen(),
    readiness: () => link.readiness(),
    publish: link.publish?.bind(link),
    call(request) {
      // A handler must not run inside its caller's transaction.
      const reply = currentScope().transaction?.state === "open" ? undefined : link.shortcut?.(request);
      if (reply === undefined) return requester.call(request);
      return isThenable(reply) ? requester.untilClosed(reply) : reply;
    },
    stream: (request) => requester.stream(request),
    async drain(deadline: AbortSignal): Promise<void> {
      await link.drain(deadline);
      await responder.drain(deadline);
    },
    async close(deadline: AbortSignal): Promise<void> {
      requester.close();
      await responder.close(deadline);
      await link.close(deadline);
    },
  };
}

/** The one subscription for all of an app's replies and stream frames. It never waits, so it is never the bottleneck. */
function frameConsumer(port: Port, requester: Requester, responder: Responder): Consumer {
  return {
    purpose: "reply",
    channel: port.address,
    proof: port.proof,
    group: undefined,
    pool: undefined,
    concurrency: 1,
    retry: once,
    timeoutMs: maxTimerMs,
    isOrdered: true,
    isTransactional: false,
    cutOff(error) {
      requester.cutOff(error);
      responder.cutOff(error);
    },
    attempt({ message }) {
      const frame = readFrame(message);
      const half = frame.kind === "credit" || frame.kind === "cancel" ? responder : requester;
      half.take(message.id, frame);
      return alreadyHandled;
    },
  };
}
