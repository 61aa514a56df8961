import type { Link, Plan, Transport } from "../../transports/port/transport.ts";
import { withOwnContexts } from "../app/own-contexts.ts";
import { linkWithCalls } from "../emulation/link.ts";
import { linkWithGathering } from "../subscribe/gathering.ts";
import { observeBacklog } from "./backlog.ts";
import { CallTracing } from "./calls.ts";
import { tracedConsumer, tracedSchedule, tracedSend } from "./events.ts";
import { Instruments } from "./instruments.ts";

function linkOf(via: Transport, plan: Plan): Link {
  return linkWithGathering(via, withOwnContexts(via, plan), (gathered) => linkWithCalls(via, gathered));
}

/** Links an app to a transport. Telemetry wraps the link from outside, so with no SDK no message passes through it. */
export function linkWithTelemetry(via: Transport, plan: Plan): Link {
  const instruments = Instruments.find();
  if (instruments === undefined) return linkOf(via, plan);
  const calls = new CallTracing(instruments, via);
  const tracedPlan: Plan = {
    ...plan,
    consumers: plan.consumers.map((consumer) => tracedConsumer(instruments, via, consumer)),
    schedules: (plan.schedules ?? []).map((schedule) => tracedSchedule(instruments, via, schedule)),
    served: plan.served.map((service) => ({ ...service, routes: service.routes.map((route) => calls.route(route)) })),
  };
  // A span is kept in the async context, so it begins inside the handler's own.
  const link = linkOf(via, tracedPlan);
  const [call, stream, backlog] = [link.call?.bind(link), link.stream?.bind(link), link.backlog?.bind(link)];
  let unobserve: (() => void) | undefined;
  return {
    open: () => link.open(),
    async listen(): Promise<void> {
      await link.listen();
      unobserve = backlog && observeBacklog(instruments.meter, plan.app, backlog);
    },
    readiness: () => link.readiness(),
    drain: (deadline) => link.drain(deadline),
    close(deadline): Promise<void> {
      unobserve?.();
      return link.close(deadline);
    },
    publish: async (messages, control) =>
      tracedSend(instruments, via, messages, control.dispatch, (traced) => link.publish?.(traced, control)),
    publishIn: (tx, messages, dispatch) =>
      tracedSend(instruments, via, messages, dispatch, (traced) =>
        link.publishIn?.(tx, traced, dispatch),
      ) as void | Promise<void>,
    runs: link.runs,
    cancel: link.cancel?.bind(link),
    cancelIn: link.cancelIn?.bind(link),
    call: call && ((request) => calls.call(request, call)),
    stream: stream && ((request) => calls.stream(request, stream)),
  };
}
