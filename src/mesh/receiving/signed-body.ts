import { hasCode, messageOf } from "../../contract/errors.ts";
import type { RemoteHost } from "../../durable/ports/remote.ts";
import { bufferOf } from "../../flow/bytes.ts";
import { type Notice, noticeOf } from "../../flow/notice.ts";
import { Arrivals } from "../../http/arrivals.ts";
import type { ListenOptions } from "../../http/binding.ts";
import { readBody } from "../../http/body.ts";
import type { Mount } from "../../http/mounting/mounts.ts";
import type { Admission } from "../token.ts";
import { maxRequestBytes, mountRemedy, protobufType } from "../wire.ts";
import { type Answer, problem, refusal } from "./answers.ts";

/** Gets the bytes that a request's token vouches for. */
export class SignedBodies {
  readonly #app: string;
  readonly #maxBytes: number;
  readonly #arrivals: Arrivals;
  readonly #notice: Notice;

  constructor(host: RemoteHost, listen: ListenOptions | undefined) {
    this.#app = host.app;
    this.#maxBytes = maxRequestBytes(host.maxEnvelopeBytes);
    this.#arrivals = new Arrivals(listen, this.#maxBytes);
    this.#notice = noticeOf(host.logger);
  }

  /** Gives the body, or the answer that refuses the request. */
  async read(mount: Mount, admission: Admission, type: string): Promise<Buffer | Answer> {
    // A 413 can end in a dead letter, so it rests on the signed length: padding a captured request cannot earn one.
    if (admission.length > this.#maxBytes) {
      const limit = `the ${this.#maxBytes} that app "${this.#app}" takes. Raise maxMessageBytes in its durable()`;
      return problem(413, "too_large", `The request has ${admission.length} bytes, more than ${limit}.`);
    }
    const { request } = mount;
    if (request.readableDidRead || request.readableEnded || request.readableEncoding) {
      const kept = await keptBy(mount);
      return kept !== undefined && admission.covers(kept) ? kept : this.#spoiled(type);
    }
    try {
      const limits = { maxBytes: admission.length, option: "the token", arrivals: this.#arrivals };
      const body = await readBody(request, limits);
      return admission.covers(body) ? body : refusal("wrong_body");
    } catch (error) {
      if (hasCode(error, "too_large")) return refusal("wrong_body");
      if (hasCode(error, "unavailable")) return problem(503, "not_receiving", messageOf(error));
      return problem(408, "incomplete", messageOf(error), { connection: "close" });
    }
  }

  #spoiled(type: string): Answer {
    const what = `A body parser in app "${this.#app}" has read a mesh request (${type}) and not kept its signed bytes`;
    const message = `${what}, so it is refused. ${mountRemedy}`;
    this.#notice(message);
    // Senders hold a batch for a 4xx, but to a question it would mean that this process lacks the route.
    return problem(type === protobufType ? 422 : 500, "spoiled_body", message);
  }
}

/** Parsed JSON is written out again, which gives the signed bytes unless the parser has changed a value. */
async function keptBy(mount: Mount): Promise<Buffer | undefined> {
  try {
    return bufferOf(await mount.parsedBody());
  } catch {
    return undefined;
  }
}
