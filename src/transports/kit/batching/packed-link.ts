import type { Message } from "../../port/message.ts";
import type { Link, Plan, PublishControl } from "../../port/transport.ts";
import { packOf, unpacking } from "./packed-messages.ts";
import { Packers } from "./packing.ts";

interface Queued {
  readonly message: Message;
  readonly body: Message["body"];
  readonly control: PublishControl;
  readonly resolve: (sent: Promise<void>) => void;
}

type Publish = NonNullable<Link["publish"]>;

/**
 * Lets the requests, or the replies, of one turn and one channel share a broker's message. Events never do, so that
 * others can read them. A stream's frames always do, and calls only if `packs` is true. Every link reads packs.
 */
export function packedLink(plan: Plan, packs: boolean, maxMessageBytes: number, open: (plan: Plan) => Link): Link {
  const consumers = plan.consumers.map((consumer) => (consumer.purpose === "event" ? consumer : unpacking(consumer)));
  const link = open({ ...plan, consumers });
  const publish = link.publish?.bind(link);
  if (publish === undefined) return link;
  const packers = new Packers<Queued>(maxMessageBytes, (queued) => send(publish, queued));
  return {
    open: () => link.open(),
    listen: () => link.listen(),
    readiness: () => link.readiness(),
    drain: (deadline) => link.drain(deadline),
    close(deadline): Promise<void> {
      packers.flush();
      return link.close(deadline);
    },
    publish(messages, control): Promise<void> {
      const [message] = messages;
      const isPacked = control.isStreamed || (packs && control.purpose !== "event");
      if (!isPacked || message === undefined || messages.length > 1) return publish(messages, control);
      return new Promise((resolve) =>
        packers.for(message.channel).add({ message, body: message.body, control, resolve }, message.headers),
      );
    },
  };
}

function send(publish: Publish, queued: readonly Queued[]): void {
  const last = queued.at(-1) as Queued;
  const { purpose, dispatch } = last.control;
  const timeoutMs = Math.max(...queued.map(({ control }) => control.timeoutMs));
  const messages = queued.map(({ message }) => message);
  const sent =
    messages.length === 1
      ? publish(messages, last.control)
      : publish([packOf(messages)], { purpose, dispatch, timeoutMs, signal: undefined });
  for (const { resolve } of queued) resolve(sent);
}
