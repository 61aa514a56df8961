import { hasCode, messageOf } from "../../contract/errors.ts";
import type { RemoteMessage } from "../../durable/ports/remote.ts";
import { InFlight } from "../../flow/in-flight.ts";
import { finishesBefore } from "../../flow/waiting.ts";
import type { ListenOptions } from "../../http/binding.ts";
import { hasMediaType } from "../../http/media-type.ts";
import type { Mount } from "../../http/mounting/mounts.ts";
import { fromStore, type Membership } from "../joining/membership.ts";
import type { Admission, Refusal, Tokens } from "../token.ts";
import {
  comparePath,
  decodeBatch,
  deliverPath,
  deliverTargetedPath,
  encodeReceipt,
  greetPath,
  jsonOf,
  jsonType,
  protobufType,
  signatureHeader,
} from "../wire.ts";
import { type Answer, notReceiving, problem, write } from "./answers.ts";
import { SignedBodies } from "./signed-body.ts";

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

export const routePaths = [...routes.keys()];
export const notFound = problem(404, "not_found", `The routes are POST ${routePaths.join(", ")}.`);

/** Serves one run's requests, and signs every answer. */
export class Receiver {
  /** There is none before the process begins to join, or once it has drained. */
  desk: Desk | undefined;
  readonly #membership: Membership;
  readonly #tokens: Tokens;
  readonly #bodies: SignedBodies;
  readonly #running = new InFlight<Mount, true>();
  #isDraining = false;

  constructor(membership: Membership, tokens: Tokens, listen: ListenOptions | undefined) {
    this.#membership = membership;
    this.#tokens = tokens;
    this.#bodies = new SignedBodies(membership.host, listen);
  }

  admit({ request }: Mount): Admission | Refusal {
    return this.#tokens.admit(request.headers.authorization);
  }

  serve(mount: Mount, path: string, admission: Admission): void {
    this.#running.set(mount, true);
    this.#answerTo(mount, path, admission)
      .then((answer) => write(mount, answer, { [signatureHeader]: admission.sign(answer.status, answer.body) }))
      .catch((err) => {
        this.#membership.host.logger.error({ err }, "The mesh could not answer a request.");
        mount.response.destroy();
      })
      .finally(() => this.#running.delete(mount));
  }

  /** Refuses new requests and lets the others finish. One whose body comes after the deadline never reaches the store. */
  async drain(deadline: AbortSignal): Promise<void> {
    this.#isDraining = true;
    await finishesBefore(this.#running.emptied(), deadline);
    this.desk = undefined;
  }

  async #answerTo(mount: Mount, path: string, admission: Admission): Promise<Answer> {
    const membership = this.#membership;
    const { method, headers } = mount.request;
    const route = routes.get(path);
    if (route === undefined) return notFound;
    if (method !== "POST") return problem(405, "wrong_method", `${path} takes POST.`, { allow: "POST" });
    if (!hasMediaType(headers["content-type"], route.type)) {
      return problem(415, "wrong_content_type", `The Content-Type must be ${route.type}.`);
    }
    const isLate = this.#isDraining;
    // Even a late one is read, or closing its connection could cut off the answer.
    const body = await this.#bodies.read(mount, admission, route.type);
    if (!Buffer.isBuffer(body)) return body;
    if (isLate) return closed(membership);
    // A slow store keeps batches waiting after their senders have given up and sent them again.
    const { admissions } = membership.host;
    const held = admissions.admit(body);
    if (held === undefined) return notReceiving(admissions.refusalOf(path).message);
    const visit = { membership, desk: this.desk, origin: admission.origin, body };
    return route.serve(visit).finally(() => admissions.release(held));
  }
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
  if (!desk?.mayReceive) return closed(membership);
  const receipt = await fromStore(membership, Receiver, () => host.receive(origin, messages));
  if (receipt === undefined) return problem(500, "store_failed", `App "${host.app}" could not store the batch.`);
  return { status: 200, headers: { "content-type": protobufType }, body: encodeReceipt(messages, receipt.value) };
}

async function greet({ membership, desk, origin, body }: Visit): Promise<Answer> {
  return desk?.mayGreet ? reply(membership, () => desk.greet(origin, jsonOf(body))) : closed(membership);
}

async function compare({ membership, desk, body }: Visit): Promise<Answer> {
  return desk === undefined ? closed(membership) : reply(membership, () => desk.compare(jsonOf(body)));
}

async function reply(membership: Membership, call: () => Promise<object | undefined>): Promise<Answer> {
  const note = await fromStore(membership, Receiver, call);
  if (note === undefined) return problem(500, "store_failed", `App "${membership.host.app}" could not use its store.`);
  if (note.value === undefined) return problem(400, "malformed", "The body is not the JSON that this route takes.");
  return { status: 200, headers: { "content-type": jsonType }, body: Buffer.from(JSON.stringify(note.value)) };
}

function closed({ host }: Membership): Answer {
  return notReceiving(`This instance of app "${host.app}" is not receiving.`);
}
