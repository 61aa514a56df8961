import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { hasCode, messageOf } from "../contract/errors.ts";
import type { RemoteMessage } from "../durable/ports/remote.ts";
import { Arrivals } from "../http/arrivals.ts";
import type { ListenOptions } from "../http/binding.ts";
import { readBody } from "../http/body.ts";
import { hasMediaType } from "../http/media-type.ts";
import { fromStore, type Membership } from "./joining/membership.ts";
import { type Admission, type Refusal, refusals, type Tokens } from "./token.ts";
import {
  comparePath,
  decodeBatch,
  deliverPath,
  deliverTargetedPath,
  encodeReceipt,
  greetPath,
  jsonOf,
  jsonType,
  maxRequestBytes,
  protobufType,
  signatureHeader,
} from "./wire.ts";

interface Answer {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Uint8Array;
}

/** What answers for a running process. A method gives `undefined` for a note that is malformed. */
export interface Desk {
  readonly mayReceive: boolean;
  readonly mayGreet: boolean;
  greet(origin: string, note: unknown): Promise<object | undefined>;
  compare(note: unknown): Promise<object | undefined>;
}

interface Visit {
  readonly membership: Membership;
  readonly desk: Desk | undefined;
  readonly origin: string;
  readonly body: Buffer;
}

const routes = new Map([
  [deliverPath, { type: protobufType, serve: deliver }],
  [deliverTargetedPath, { type: protobufType, serve: deliver }],
  [greetPath, { type: jsonType, serve: greet }],
  [comparePath, { type: jsonType, serve: compare }],
]);

/** Serves the mesh. One guard stands before all of `/mesh/*`, and every answer behind it is signed. */
export function receiver(
  membership: Membership,
  tokens: Tokens,
  listen: ListenOptions,
  deskOf: () => Desk | undefined,
): RequestListener {
  const arrivals = new Arrivals(listen, maxRequestBytes(membership.host.maxEnvelopeBytes));
  const { admissions } = membership.host;
  const answerTo = async (path: string, request: IncomingMessage, admission: Admission): Promise<Answer> => {
    const route = routes.get(path);
    if (route === undefined) return notFound;
    if (request.method !== "POST") return problem(405, "wrong_method", `${path} takes POST.`, { allow: "POST" });
    if (!hasMediaType(request.headers["content-type"], route.type)) {
      return problem(415, "wrong_content_type", `The Content-Type must be ${route.type}.`);
    }
    const body = await bodyOf(membership, admission, request, arrivals);
    if (!Buffer.isBuffer(body)) return body;
    // A slow store keeps batches waiting after their senders have given up and sent them again.
    const held = admissions.admit(body);
    if (held === undefined) return problem(503, "not_receiving", admissions.refusalOf(path).message);
    const visit = { membership, desk: deskOf(), origin: admission.origin, body };
    return route.serve(visit).finally(() => admissions.release(held));
  };
  return (request, response) => {
    const path = pathOf(request);
    if (!`${path}/`.startsWith("/mesh/")) return write(response, notFound);
    const admission = tokens.admit(request.headers.authorization);
    if (typeof admission === "string") return write(response, refusal(admission));
    answerTo(path, request, admission)
      .then((answer) => write(response, answer, { [signatureHeader]: admission.sign(answer.status, answer.body) }))
      .catch((err) => {
        membership.host.logger.error({ err }, "The mesh could not answer a request.");
        response.destroy();
      });
  };
}

function pathOf({ url = "" }: IncomingMessage): string {
  return url === deliverPath ? url : (url.split("?", 1)[0] ?? "").replace(/\/$/, "").toLowerCase();
}

/** Gives the body that the token vouches for, or the answer that refuses the request. */
async function bodyOf(
  { host }: Membership,
  admission: Admission,
  request: IncomingMessage,
  arrivals: Arrivals,
): Promise<Buffer | Answer> {
  // A 413 can end in a dead letter, so it rests on the signed length: padding a captured request cannot earn one.
  const maxBytes = maxRequestBytes(host.maxEnvelopeBytes);
  if (admission.length > maxBytes) {
    const limit = `the ${maxBytes} that app "${host.app}" takes. Raise maxMessageBytes in its durable()`;
    return problem(413, "too_large", `The request has ${admission.length} bytes, more than ${limit}.`);
  }
  let body: Buffer;
  try {
    body = await readBody(request, { maxBytes: admission.length, option: "the token", arrivals });
  } catch (error) {
    if (hasCode(error, "too_large")) return refusal("wrong_body");
    if (hasCode(error, "unavailable")) return problem(503, "not_receiving", messageOf(error));
    return problem(408, "incomplete", messageOf(error), { connection: "close" });
  }
  if (!admission.covers(body)) return refusal("wrong_body");
  return body;
}

async function deliver({ membership, desk, origin, body }: Visit): Promise<Answer> {
  const { host } = membership;
  let messages: RemoteMessage[];
  try {
    messages = decodeBatch(body);
  } catch (error) {
    if (hasCode(error, "too_large")) return problem(413, "too_large", error.message);
    return problem(400, "malformed", messageOf(error));
  }
  if (!desk?.mayReceive) return notReceiving(membership);
  const receipt = await fromStore(membership, receiver, () => host.receive(origin, messages));
  if (receipt === undefined) return problem(500, "store_failed", `App "${host.app}" could not store the batch.`);
  return { status: 200, headers: { "content-type": protobufType }, body: encodeReceipt(messages, receipt.value) };
}

async function greet({ membership, desk, origin, body }: Visit): Promise<Answer> {
  return desk?.mayGreet ? reply(membership, () => desk.greet(origin, jsonOf(body))) : notReceiving(membership);
}

async function compare({ membership, desk, body }: Visit): Promise<Answer> {
  return desk === undefined ? notReceiving(membership) : reply(membership, () => desk.compare(jsonOf(body)));
}

async function reply(membership: Membership, call: () => Promise<object | undefined>): Promise<Answer> {
  const note = await fromStore(membership, receiver, call);
  if (note === undefined) return problem(500, "store_failed", `App "${membership.host.app}" could not use its store.`);
  if (note.value === undefined) return problem(400, "malformed", "The body is not the JSON that this route takes.");
  return { status: 200, headers: { "content-type": jsonType }, body: Buffer.from(JSON.stringify(note.value)) };
}

function notReceiving({ host }: Membership): Answer {
  return problem(503, "not_receiving", `This instance of app "${host.app}" is not receiving.`);
}

const notFound = problem(404, "not_found", `The routes are POST ${[...routes.keys()].join(", ")}.`);

function refusal(cause: Refusal): Answer {
  return problem(401, cause, refusals[cause], { "www-authenticate": "Bearer" });
}

function problem(status: number, cause: string, message: string, headers: Answer["headers"] = {}): Answer {
  const body = Buffer.from(JSON.stringify({ cause, message }));
  return { status, headers: { "content-type": jsonType, ...headers }, body };
}

function write(response: ServerResponse, { status, headers, body }: Answer, more?: Answer["headers"]): void {
  response.writeHead(status, { ...headers, ...more, "content-length": body.length }).end(body);
}
