import type { Message } from "../../port/message.ts";
import type { Link, Plan, PublishControl } from "../../port/transport.ts";
import { packOf, unpacking } from "./packed-messages.ts";
import { Packer } from "./packing.ts";

interface Queued {
  readonly message: Message;
  readonly body: Message["body"];
  readonly control: PublishControl;
  sent: Promise<void> | undefined;
}

type Publish = NonNullable<Link["publish"]>;

/**
 * Lets the requests, or the replies, of one turn and one channel share a broker's message. Events never do, so that
 * others can read them. A stream's frames always do, and calls only if it `packs`. Every link reads packs.
 */
export function packedLink(plan: Plan, packs: boolean, maxMessageBytes: number, open: (plan: Plan) => Link): Link {
  const consumers = plan.consumers.map((consumer) => (consumer.purpose === "event" ? consumer : unpacking(consumer)));
  const link = open({ ...plan, consumers });
  const publish = link.publish?.bind(link);
  if (publish === undefined) return link;
  const outlets = new Map<string, Outlet>();

  return {
    open: () => link.open(),
    listen: () => link.listen(),
    readiness: () => link.readiness(),
    drain: (deadline) => link.drain(deadline),
    close(deadline): Promise<void> {
      for (const { packer } of outlets.values()) packer.flush();
      return link.close(deadline);
    },
    publish(messages, control): Promise<void> {
      const [message] = messages;
      const isPacked = control.isStreamed || (packs && control.purpose !== "event");
      if (!isPacked || message === undefined || messages.length > 1) return publish(messages, control);
      let outlet = outlets.get(message.channel);
      if (outlet === undefined) {
        outlet = new Outlet(publish, maxMessageBytes);
        outlets.set(message.channel, outlet);
        setImmediate(() => {
          // A later outlet must not overtake what this one still holds.
          outlet?.packer.flush();
          outlets.delete(message.channel);
        });
      }
      return outlet.add(message, control);
    },
  };
}

/** One channel's messages of one turn. Those in a pack share its promise. */
class Outlet {
  readonly packer: Packer<Queued>;
  readonly #publish: Publish;
  #next: Promise<void> | undefined;
  #resolveNext: ((sent: Promise<void>) => void) | undefined;

  constructor(publish: Publish, maxMessageBytes: number) {
    this.#publish = publish;
    this.packer = new Packer(maxMessageBytes, (queued) => this.#send(queued));
  }

  add(message: Message, control: PublishControl): Promise<void> {
    const queued: Queued = { message, body: message.body, control, sent: undefined };
    this.packer.add(queued, message.headers);
    if (queued.sent !== undefined) return queued.sent;
    this.#next ??= new Promise((resolve) => {
      this.#resolveNext = resolve;
    });
    return this.#next;
  }

  #send(queued: readonly Queued[]): void {
    const last = queued.at(-1) as Queued;
    const { purpose, dispatch } = last.control;
    const timeoutMs = Math.max(...queued.map(({ control }) => control.timeoutMs));
    last.sent =
      queued.length === 1
        ? this.#publish([last.message], last.control)
        : this.#publish([packOf(queued.map(({ message }) => message))], {
            purpose,
            dispatch,
            timeoutMs,
            signal: undefined,
          });
    this.#resolveNext?.(last.sent);
    this.#next = undefined;
    this.#resolveNext = undefined;
  }
}
