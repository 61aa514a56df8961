import { json } from "../../codec/json.ts";
import { WirepactError } from "../../contract/errors.ts";
import type { Schema } from "../../contract/schema.ts";
import type { Operation } from "../../contract/service.ts";
import { operationPath } from "../../transports/port/calls.ts";
import { problemType, statusOf } from "../../transports/rest/problem.ts";
import { routeOf } from "../../transports/rest/routing/router.ts";
import { endEvent, eventStreamType, interruptedEvent } from "../../transports/rest/streams/wire.ts";
import type { Contracts, Info } from "./contracts.ts";
import { bodyOf, routeRequestOf } from "./route-request.ts";
import { type Json, Schemas } from "./schemas.ts";

const text = { type: "string" };
const problemRef = { $ref: "#/components/schemas/wirepact.problem" };
const problem = {
  type: "object",
  required: ["status", "detail", "code"],
  properties: {
    type: text,
    title: text,
    status: { type: "integer" },
    detail: text,
    code: text,
    declared: { type: "boolean" },
    issues: { type: "array", items: { type: "object", properties: { path: text, message: text } } },
  },
};

const builtIn = { allOf: [problemRef, { type: "object", properties: { declared: { const: false } } }] };

/** Describes the services as REST carries them. A contract does not say whether its server has `streams: true`. */
export async function toOpenApi({ services }: Contracts, info: Info): Promise<Json> {
  if (services.length === 0) throw new WirepactError("not_found", "The module exports no service that REST can carry.");
  const schemas = new Schemas("draft-2020-12");
  const paths: Record<string, Json> = {};
  const add = (path: string, method: string, operation: Json): void => {
    paths[path] = { ...paths[path], [method.toLowerCase()]: operation };
  };
  for (const operation of services.flatMap(({ operations }) => operations)) {
    const { fullName, service, http } = operation;
    const common = { tags: [service], responses: await responsesOf(operation, schemas) };
    const schema = schemas.add(`${fullName}.input`, operation.input, "input");
    const input = { schema, isOptional: (await parseNothing(operation.input)) !== undefined };
    add(operationPath(operation), "POST", { operationId: fullName, ...common, requestBody: bodyOf(input) });
    if (http === undefined) continue;
    const { method, path } = routeOf(http);
    const request = routeRequestOf(method, path, input, schemas);
    add(path.replace(/\/:(\w+)/g, "/{$1}"), method, { operationId: `${fullName}.http`, ...common, ...request });
  }
  return {
    openapi: "3.1.0",
    info,
    paths,
    components: { schemas: { ...schemas.components, "wirepact.problem": problem } },
  };
}

/** What a schema makes of no value, if it accepts that. JSON Schema cannot say. */
async function parseNothing(schema: Schema): Promise<{ readonly value: unknown } | undefined> {
  try {
    const result = await schema["~standard"].validate(undefined);
    return result.issues === undefined ? result : undefined;
  } catch {
    // The user's own check expects a value.
    return undefined;
  }
}

async function mayBeAbsent(schema: Schema): Promise<boolean> {
  const parsed = await parseNothing(schema);
  return parsed !== undefined && parsed.value === undefined;
}

/** OpenAPI 3.1 has no word for a stream's items, so their schema goes in an extension. */
function eventsOf(item: Json | undefined): Json {
  const description =
    "Server-sent events, from a server that has streams: true. The data of an unnamed event is one item, as JSON. " +
    `The last event is "${endEvent}", whose data is null or a problem, or else "${interruptedEvent}".`;
  return { description, content: { [eventStreamType]: { schema: text, "x-item-schema": item } } };
}

async function responsesOf(operation: Operation, schemas: Schemas): Promise<Json> {
  const { fullName, output, errors } = operation;
  const responses: Json = {};
  const schema = schemas.add(`${fullName}.output`, output, "output");
  if (operation.kind === "stream") responses[200] = eventsOf(schema);
  else {
    if (schema !== undefined)
      responses[200] = { description: "The reply.", content: { [json.contentType]: { schema } } };
    if (await mayBeAbsent(output)) responses[204] = { description: "Done, with no reply." };
  }
  const declared: { code: string; status: number; schema: Json }[] = [];
  for (const [code, dataSchema] of Object.entries(errors)) {
    const data = schemas.add(`${fullName}.error.${code}`, dataSchema, "output");
    const required =
      data === undefined || (await mayBeAbsent(dataSchema)) ? ["code", "declared"] : ["code", "declared", "data"];
    const own = { type: "object", required, properties: { code: { const: code }, declared: { const: true }, data } };
    const status = statusOf({ code, message: "", declared: true }, operation);
    declared.push({ code, status, schema: { allOf: [problemRef, own] } });
  }
  for (const { status } of declared) {
    const sharing = declared.filter((error) => error.status === status);
    // A built-in error may have the same status.
    const anyOf = [...sharing.map((error) => error.schema), builtIn];
    const description = sharing.map(({ code }) => code).join(", ");
    responses[status] = { description, content: { [problemType]: { schema: { anyOf } } } };
  }
  return {
    ...responses,
    default: { description: "A built-in error.", content: { [problemType]: { schema: builtIn } } },
  };
}
