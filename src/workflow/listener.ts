import type { Event } from "../contract/event.ts";
import type { Host } from "../runtime/app/host.ts";
import type { Context } from "../runtime/handler/context.ts";
import type { SubscriberSettings } from "../runtime/subscribe/settings.ts";
import { EventSubscriber } from "../runtime/subscribe/subscriber.ts";
import type { Attempt, Consumer } from "../transports/port/consumer.ts";

type Listen = (data: unknown, attempt: Attempt) => Promise<void>;

/** An ordinary subscription, whose handler is given the attempt to pass on to the transport. */
export class Listener extends EventSubscriber {
  readonly abandon: Consumer["abandon"];
  readonly #listen: Listen;

  constructor(host: Host, event: Event, settings: SubscriberSettings, listen: Listen, abandon?: Consumer["abandon"]) {
    super(host, event, () => {}, settings);
    this.#listen = listen;
    this.abandon = abandon;
  }

  protected override invoke(data: unknown, _: Context, attempt: Attempt): unknown {
    return this.#listen(data, attempt);
  }
}
