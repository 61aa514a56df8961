import { json } from "../../../codec/json.ts";
import { quote, WirepactError } from "../../../contract/errors.ts";
import { isFaultName } from "../../../contract/event.ts";
import { isAppName } from "../../../contract/names.ts";
import { headerNames, type Message, type Priority } from "../../../transports/port/message.ts";
import { salvage, seal } from "../../outbox/envelope.ts";
import type { RemoteMessage } from "../../ports/remote.ts";
import { isTargeted } from "../../ports/target.ts";

/*
 * On a broker, a durable message is an ordinary event. Its body is untouched, and the rest of its envelope is headers.
 * What is for one app alone, such as a fault, goes to that app's own channel and names its event in a header.
 */

export const outboxHeaders = {
  origin: "wirepact-origin",
  priority: "wirepact-priority",
  faultsTo: "wirepact-faults-to",
  expiresAt: "wirepact-expires-at",
  /** The apps that get the message on their own channels, and so pass over the copy on the event's. */
  expect: "wirepact-expect",
  event: "wirepact-event",
  /** In place of `event`, for a publish with `to`. A receiver that would ignore its group finds no event, and refuses it. */
  targetedEvent: "wirepact-targeted-event",
  group: "wirepact-group",
} as const;

/** The destination that stands for whoever subscribes on the broker. */
export const brokerDestination = "wirepact-broker";
/** The origin of what came from no outbox. */
export const foreignOrigin = "wirepact-foreign";

export function channelOfApp(app: string): string {
  return `wirepact.app.${app}`;
}

/** With `recipient`, the message is for that app alone. */
export function toBroker(origin: string, { id, event, ttlMs, envelope }: RemoteMessage, recipient?: string): Message {
  const { label, body } = salvage(envelope);
  const headers: Record<string, string> = { ...label.headers };
  const eventHeader = isTargeted({ event, group: label.group }) ? outboxHeaders.targetedEvent : outboxHeaders.event;
  const added = {
    [outboxHeaders.origin]: origin,
    [outboxHeaders.priority]: label.priority,
    [outboxHeaders.faultsTo]: label.faultsTo,
    [outboxHeaders.expiresAt]: ttlMs === undefined ? undefined : String(Date.now() + ttlMs),
    [eventHeader]: recipient === undefined ? undefined : event,
    [outboxHeaders.group]: label.group,
    [headerNames.fault]: headers[headerNames.fault]?.replace(/[^ -~]/g, asJsonEscape),
  };
  for (const [name, value] of Object.entries(added)) if (value !== undefined) headers[name] = value;
  const channel = recipient === undefined ? event : channelOfApp(recipient);
  return { id, channel, key: label.key, headers, contentType: label.contentType ?? json.contentType, body };
}

export interface Arrival extends RemoteMessage {
  readonly origin: string;
}

/** Gives `undefined` for a copy that is not for this app, and throws for headers that no outbox would write. */
export function fromBroker(
  app: string,
  { id, channel, key, contentType, headers, body }: Message,
): Arrival | undefined {
  const {
    [outboxHeaders.origin]: origin,
    [outboxHeaders.priority]: priority,
    [outboxHeaders.faultsTo]: faultsTo,
    [outboxHeaders.expiresAt]: expiresAt,
    [outboxHeaders.expect]: expected,
    [outboxHeaders.targetedEvent]: targeted,
    [outboxHeaders.event]: named = targeted,
    [outboxHeaders.group]: group,
    ...carried
  } = headers;
  const isDirect = channel === channelOfApp(app);
  if (!isDirect && expected?.split(",").includes(app)) return undefined;
  const event = isDirect ? named : channel;
  if (event === undefined) throw unusable(outboxHeaders.event, "");
  if (origin !== undefined && !isAppName(origin)) throw unusable(outboxHeaders.origin, origin);
  if (expiresAt !== undefined && !/^\d{1,16}$/.test(expiresAt)) throw unusable(outboxHeaders.expiresAt, expiresAt);
  const label = {
    key,
    contentType,
    headers: carried,
    priority: priority as Priority | undefined,
    faultsTo: origin === undefined ? undefined : faultsTo,
    group: isFaultName(event) || (isDirect && targeted !== undefined) ? group : undefined,
  };
  const ttlMs = expiresAt === undefined ? undefined : Number(expiresAt) - Date.now();
  return { origin: origin ?? foreignOrigin, id, event, ttlMs, envelope: seal(label, body) };
}

/** Headers are ASCII, and this leaves the JSON meaning the same. */
function asJsonEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

function unusable(header: string, value: string): WirepactError {
  return new WirepactError("malformed", `The header ${header} is ${quote(value)}, which is not usable.`);
}
