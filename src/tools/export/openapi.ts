import { json } from "../../codec/json.ts";
import { tagKey } from "../../codec/values.ts";
import { WirepactError } from "../../contract/errors.ts";
import type { Operation } from "../../contract/service.ts";
import { operationPath } from "../../transports/port/calls.ts";
import { problemType, statusOf } from "../../transports/rest/problem.ts";
import type { Contracts, Info } from "./contracts.ts";
import { isNothing, type Json, Schemas } from "./schemas.ts";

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
    declared: { const: true },
    issues: { type: "array", items: { type: "object", properties: { path: text, message: text } } },
  },
};

/** Describes the services that REST can carry, which are those with no stream. */
export function toOpenApi({ services }: Contracts, info: Info): Json {
  const carried = services.filter(({ operations }) => operations.every(({ kind }) => kind === "call"));
  if (carried.length === 0) throw new WirepactError("not_found", "The module exports no service that REST can carry.");
  const schemas = new Schemas("draft-2020-12");
  const paths: Record<string, Json> = {};
  const add = (path: string, method: string, operation: Json): void => {
    paths[path] = { ...paths[path], [method.toLowerCase()]: operation };
  };
  for (const operation of carried.flatMap(({ operations }) => operations)) {
    const { fullName, service, http } = operation;
    const common = { tags: [service], responses: responsesOf(operation, schemas) };
    const input = isNothing(operation.input) ? undefined : schemas.add(`${fullName}.input`, operation.input, "input");
    add(operationPath(operation), "POST", { operationId: fullName, ...common, requestBody: input && bodyOf(input) });
    if (http === undefined) continue;
    const [method = "", route = ""] = http.split(" ");
    const request = routeRequestOf(method, route, schemas.components[`${fullName}.input`]);
    add(route.replace(/\/:(\w+)/g, "/{$1}"), method, { operationId: `${fullName}.http`, ...common, ...request });
  }
  return {
    openapi: "3.1.0",
    info,
    paths,
    components: { schemas: { ...schemas.components, "wirepact.problem": problem } },
  };
}

function bodyOf(schema: Json): Json {
  return { required: true, content: { [json.contentType]: { schema } } };
}

function responsesOf(operation: Operation, schemas: Schemas): Json {
  const { fullName, output, errors } = operation;
  const responses: Json = isNothing(output)
    ? { 204: { description: "Done." } }
    : {
        200: {
          description: "The reply.",
          content: { [json.contentType]: { schema: schemas.add(`${fullName}.output`, output, "output") } },
        },
      };
  const declared = Object.entries(errors).map(([code, schema]) => ({
    code,
    status: statusOf({ code, message: "", declared: true }, operation),
    schema: { properties: { code: { const: code }, data: schemas.add(`${fullName}.error.${code}`, schema, "output") } },
  }));
  for (const { status } of declared) {
    const sharing = declared.filter((error) => error.status === status);
    // A built-in error may have the same status.
    const anyOf = [...sharing.map(({ schema }) => schema), { not: { required: ["declared"] } }];
    const description = sharing.map(({ code }) => code).join(", ");
    responses[status] = { description, content: { [problemType]: { schema: { allOf: [problemRef, { anyOf }] } } } };
  }
  return {
    ...responses,
    default: { description: "A built-in error.", content: { [problemType]: { schema: problemRef } } },
  };
}

/** The input's fields are in the path, and the rest are in the query or, for a method that has one, the body. */
function routeRequestOf(method: string, route: string, input: Json | undefined): Json {
  const fields = (input?.properties ?? {}) as Record<string, Json>;
  const required = (input?.required ?? []) as string[];
  const inPath = [...route.matchAll(/\/:(\w+)/g)].map((match) => match[1] as string);
  const others = Object.entries(fields).filter(([name]) => !inPath.includes(name));
  const parameters = inPath.map((name) => ({
    name,
    in: "path",
    required: true,
    schema: asParameter(fields[name] ?? text),
  }));
  if (method === "GET" || method === "DELETE") {
    const query = others.map(([name, field]) => ({
      name,
      in: "query",
      required: required.includes(name),
      schema: asParameter(field),
    }));
    return { parameters: [...parameters, ...query] };
  }
  if (input?.properties === undefined) return { parameters, requestBody: input && bodyOf(input) };
  const rest = {
    type: "object",
    properties: Object.fromEntries(others),
    required: required.filter((name) => !inPath.includes(name)),
  };
  return { parameters, requestBody: others.length === 0 ? undefined : bodyOf(rest) };
}

/** In a URL, a date or a bigint is its bare text. */
function asParameter(field: Json): Json {
  const members = field.properties as Record<string, Json> | undefined;
  return members?.[tagKey] === undefined ? field : (members.value as Json);
}
