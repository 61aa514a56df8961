import { quote, WirepactError } from "../../contract/errors.ts";
import type { Event } from "../../contract/event.ts";
import { checkName } from "../../contract/names.ts";
import { checkOptions, type KnownOptions } from "../../contract/options.ts";
import type { App } from "../../runtime/app/app.ts";
import type { HasTransactions, Refused } from "../../runtime/app/demands.ts";
import { extensionOf } from "../../runtime/app/host.ts";
import { EventPublisher } from "../../runtime/publish/publisher.ts";
import type { CommonPublisherSettings, DurablePublisherSettings } from "../../runtime/publish/types.ts";
import type { Missed, Schedule } from "../../transports/port/schedule.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { calendarOf } from "./calendar.ts";

export interface ScheduleOptions<Via = Transport & HasTransactions>
  extends DurablePublisherSettings,
    Pick<CommonPublisherSettings, "headers"> {
  readonly via: Via;
  /** Five fields, or six with seconds first. */
  readonly cron: string;
  /** An IANA name, such as "Europe/Oslo". Default: UTC. */
  readonly timeZone?: string;
  /** Which of the ticks that came during downtime are fired after it. Default: `latest`. */
  readonly missed?: Missed;
  /** Tells apart two schedules of one event. */
  readonly name?: string;
}

const knownOptions: KnownOptions<ScheduleOptions> = {
  via: true,
  cron: true,
  timeZone: true,
  missed: true,
  name: true,
  headers: true,
  faultsTo: true,
  expect: true,
};

/** Publishes an event once for each tick, whatever the replicas and restarts. `data` gets the tick's own time. */
export function schedule<Input, Data extends (at: Date) => Input | PromiseLike<Input>, T extends Transport>(
  app: Pick<App, "name" | "start">,
  event: Event<Input, unknown, boolean>,
  data: Data,
  options: ScheduleOptions<T> &
    (T extends HasTransactions ? unknown : { readonly via: Refused<"A schedule needs durable()."> }),
): void;
export function schedule(
  app: object,
  event: Event,
  data: (at: Date) => unknown,
  options: ScheduleOptions<Transport>,
): void {
  const extension = extensionOf(app);
  if (extension === undefined || event?.kind !== "event" || typeof data !== "function") {
    throw new WirepactError(
      "invalid_config",
      "schedule() takes an app, an event, a function that gives each tick's data, and options.",
    );
  }
  const subject = `schedule(${quote(event.name)})`;
  checkOptions(subject, options, knownOptions);
  if (typeof options?.via?.link !== "function") {
    throw new WirepactError("invalid_config", `${subject} needs a durable() as its "via" option.`);
  }
  const { cron, timeZone = "UTC", missed = "latest", name, ...settings } = options;
  if (!["latest", "all", "none"].includes(missed)) {
    throw new WirepactError("invalid_config", `${subject}: missed must be "latest", "all" or "none".`);
  }
  const { via } = settings;
  if (via.transactions === undefined) {
    const message = `${via.name} has no store in which to keep the last tick.`;
    const remedy = "Schedule via durable(), or in a test via harness({ store }).";
    extension.register({ via, problems: [{ subject: `${subject} via ${via.name}`, message, remedy }] });
    return;
  }
  const publisher = new EventPublisher(extension.host, event, settings);
  const declared: Schedule = {
    ...calendarOf(subject, cron, timeZone),
    event: event.name,
    name: name === undefined ? "" : checkName("schedule", name),
    missed,
    async prepare(at) {
      // With an id that its time fixes, a tick that a restored database fires again is dropped where it arrives.
      const id = `tick:${name === undefined ? "" : `${name}:`}${new Date(at).toISOString()}`;
      return publisher.prepare(await data(new Date(at)), { id });
    },
  };
  extension.register({ ...publisher.registration, schedules: [declared] });
}
