import { WirepactError } from "../../contract/errors.ts";
import { newId } from "../../flow/ids.ts";
import { InFlight } from "../../flow/in-flight.ts";
import { type ItemSource, type Reply, type Request, serviceChannel } from "../../transports/port/calls.ts";
import { frameHeaders } from "../../transports/port/frames.ts";
import { errorIn, type Frame, type Port } from "./frames.ts";
import { RemoteStream } from "./remote-stream.ts";

interface Awaited {
  /** Returns false for a frame that it has no use for. */
  take(frame: Frame): boolean;
  fail(error: unknown): void;
  /** The transport has taken its request. */
  isSent?: boolean;
}

/** The client's half: sends requests, and matches what comes back to them. */
export class Requester {
  readonly #port: Port;
  readonly #awaited = new InFlight<string, Awaited>();
  readonly #shortcuts = new InFlight<unknown, (error: unknown) => void>();

  constructor(port: Port) {
    this.#port = port;
  }

  call(request: Request): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const id = newId();
      this.#send(id, request, {
        take: (frame) => {
          if (frame.kind !== "reply" && frame.kind !== "error") return false;
          this.#awaited.delete(id);
          resolve(frame.kind === "reply" ? { error: undefined, body: frame.body } : { error: errorIn(frame) });
          return true;
        },
        fail: (error) => {
          this.#awaited.delete(id);
          reject(error);
        },
      });
    });
  }

  /** A call that took a transport's shortcut fails at `close` like any other. A route's reply never rejects. */
  untilClosed(reply: PromiseLike<Reply>): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.#shortcuts.set(reply, reject);
      reply.then((answer) => {
        this.#shortcuts.delete(reply);
        resolve(answer);
      });
    });
  }

  stream(request: Request): ItemSource {
    const id = newId();
    const stream = new RemoteStream(this.#port, id, request.operation, () => this.#awaited.delete(id));
    this.#send(id, request, stream);
    return stream;
  }

  /** A producer that nobody here is reading is told so. */
  take(requestId: string, frame: Frame): void {
    if (this.#awaited.get(requestId)?.take(frame) || frame.from === undefined) return;
    if (frame.kind !== "open" && frame.kind !== "ping") return;
    this.#port.send({ to: frame.from, requestId, kind: "cancel" }).catch(() => {});
  }

  /** A request that is still on its way out is the transport's to send or refuse. */
  cutOff(error: WirepactError): void {
    for (const awaited of this.#awaited.values()) if (awaited.isSent) awaited.fail(error);
  }

  close(): void {
    const error = new WirepactError("not_running", "The app stopped before the answer came.");
    for (const awaited of this.#awaited.values()) awaited.fail(error);
    for (const reject of this.#shortcuts.values()) reject(error);
  }

  #send(id: string, request: Request, awaited: Awaited): void {
    const { operation, key, contentType, body, timeoutMs, openTimeoutMs, cancellation } = request;
    const headers: Record<string, string> = {
      ...request.headers,
      [frameHeaders.operation]: operation.name,
      [frameHeaders.caller]: operation.kind,
      [frameHeaders.replyTo]: this.#port.address,
    };
    if (timeoutMs !== undefined) headers[frameHeaders.deadline] = String(Date.now() + timeoutMs);
    if (openTimeoutMs !== undefined) headers[frameHeaders.openDeadline] = String(Date.now() + openTimeoutMs);
    const fail = (error: unknown): void => awaited.fail(error);
    this.#awaited.set(id, awaited);
    cancellation.onCancel(fail);
    const message = { id, channel: serviceChannel(operation.service), key, headers, contentType, body };
    this.#port.request(message, openTimeoutMs ?? timeoutMs, cancellation).then(() => {
      awaited.isSent = true;
    }, fail);
  }
}
