import { WirepactError } from "../../contract/errors.ts";
import { allStages } from "../../durable/ports/reports.ts";
import { verbs } from "../system/outcomes.ts";
import { type ChangeRequest, type Named, type PauseRequest, type Query, queryOf } from "./page/protocol.ts";

// Reads the bodies that the page sends.

const maxNamed = 200;

type Fields = Readonly<Record<string, unknown>>;

const isText = (value: unknown): value is string => typeof value === "string";
const isFields = (value: unknown): value is Fields => typeof value === "object" && value !== null;

function read<Request>(body: Buffer, shape: string, take: (fields: Fields) => Request | false): Request {
  let fields: unknown;
  try {
    fields = JSON.parse(body.toString());
  } catch {
    // Whatever is wrong with it, the answer is the same.
  }
  const request = isFields(fields) && take(fields);
  if (request === false) throw new WirepactError("invalid_argument", `The body must be JSON: ${shape}.`);
  return request;
}

function isNamed(value: unknown): value is Named {
  if (!isFields(value)) return false;
  const { appKey, id = "", messageId, origin, event, stage, lane = "", since, reason = "" } = value;
  return (
    [appKey, id, messageId, origin, event, lane, since, reason].every(isText) && allStages.some((is) => is === stage)
  );
}

/** A field that was missing, and so ignored, would match everything. */
function isQuery(value: unknown): value is Query {
  return isFields(value) && Object.keys(queryOf(new URLSearchParams())).every((name) => isText(value[name]));
}

export function changeRequestIn(body: Buffer): ChangeRequest {
  return read(body, `{ verb, query }, or { verb, messages } with up to ${maxNamed}`, ({ verb, query, messages }) => {
    const known = (Object.keys(verbs) as ChangeRequest["verb"][]).find((name) => name === verb);
    if (known === undefined) return false;
    if (messages === undefined) return isQuery(query) && { verb: known, query };
    return (
      Array.isArray(messages) && messages.length <= maxNamed && messages.every(isNamed) && { verb: known, messages }
    );
  });
}

export function changeIdIn(body: Buffer): string {
  return read(body, "{ id }", ({ id }) => isText(id) && id);
}

export function pauseRequestIn(body: Buffer): PauseRequest {
  return read(
    body,
    "{ appKey, group, isPaused }",
    ({ appKey, group, isPaused }) =>
      isText(appKey) && isText(group) && typeof isPaused === "boolean" && { appKey, group, isPaused },
  );
}
