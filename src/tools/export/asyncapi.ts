import { json } from "../../codec/json.ts";
import { WirepactError } from "../../contract/errors.ts";
import type { Event } from "../../contract/event.ts";
import type { Schema } from "../../contract/schema.ts";
import { versionsIn } from "../../contract/versions.ts";
import { headerNames } from "../../transports/port/message.ts";
import type { Contracts, Info } from "./contracts.ts";
import { type Json, Schemas } from "./schemas.ts";

/** Describes the events. A contract does not say who sends or receives one, so there are channels and no operations. */
export function toAsyncApi({ events }: Contracts, info: Info): Json {
  if (events.length === 0) throw new WirepactError("not_found", "The module exports no event.");
  const schemas = new Schemas("draft-07");
  const channels = events.map((event) => {
    const { name, keyed } = event;
    const description = keyed ? "Messages with the same partition key keep their order." : undefined;
    return [name, { address: name, description, messages: messagesOf(event, schemas) }];
  });
  return {
    asyncapi: "3.0.0",
    info,
    defaultContentType: json.contentType,
    channels: Object.fromEntries(channels),
    components: { schemas: schemas.components },
  };
}

/** One message for each version that subscribers read. The header tells them apart. */
function messagesOf(event: Event, schemas: Schemas): Json {
  const { name, schema } = event;
  const { version, previous } = versionsIn(event);
  const messageOf = (id: string, shape: Schema, number: number): Json => ({
    name: id,
    headers: version > 1 ? headersOf(number) : undefined,
    payload: schemas.add(id, shape, "output"),
    correlationId: { location: `$message.header#/${headerNames.correlationId}` },
  });
  const messages: Json = { [name]: messageOf(name, schema, version) };
  for (const [number, earlier] of previous) {
    const id = `${name}.version-${number}`;
    messages[id] = { ...messageOf(id, earlier.schema, number), summary: "An earlier version, which is still read." };
  }
  return messages;
}

function headersOf(version: number): Json {
  const properties = { [headerNames.version]: { type: "string", const: String(version) } };
  return { type: "object", properties, required: version > 1 ? [headerNames.version] : undefined };
}
