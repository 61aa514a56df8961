import { json } from "../../codec/json.ts";
import { WirepactError } from "../../contract/errors.ts";
import { headerNames } from "../../transports/port/message.ts";
import type { Contracts, Info } from "./contracts.ts";
import { type Json, Schemas } from "./schemas.ts";

/** Describes the events. A contract does not say who sends or receives one, so there are channels and no operations. */
export function toAsyncApi({ events }: Contracts, info: Info): Json {
  if (events.length === 0) throw new WirepactError("not_found", "The module exports no event.");
  const schemas = new Schemas("draft-07");
  const channels = events.map(({ name, schema, keyed }) => {
    const message = {
      name,
      payload: schemas.add(name, schema, "output"),
      correlationId: { location: `$message.header#/${headerNames.correlationId}` },
    };
    const description = keyed ? "Messages with the same partition key keep their order." : undefined;
    return [name, { address: name, description, messages: { [name]: message } }];
  });
  return {
    asyncapi: "3.0.0",
    info,
    defaultContentType: json.contentType,
    channels: Object.fromEntries(channels),
    components: { schemas: schemas.components },
  };
}
