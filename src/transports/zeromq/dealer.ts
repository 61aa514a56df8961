import type * as Zmq from "zeromq";
import type { Logger } from "../../flow/logger.ts";
import { Outage } from "../../flow/loop.ts";
import { Wakeup } from "../../flow/waiting.ts";
import type { Readiness } from "../port/transport.ts";
import { CommandBatches, pack, unpack } from "./framing.ts";
import type { Settings } from "./options.ts";
import { type FromHub, frameSlackBytes, largestMessageBytes, type ToHub, type Wire, type WireEnd } from "./protocol.ts";
import { driverFor, farewellMs, receiveAll, socketOptions } from "./socket.ts";

const greetMs = 50;

/**
 * A client's wire. It is `away` until a hello has left, `greeting` until the welcome, then `joined`. Any break makes it
 * `away` again and begins a new session, to which nothing sent in an earlier one applies.
 */
export class Dealer implements Wire {
  readonly #settings: Settings;
  readonly #logger: Logger;
  readonly #outage: Outage;
  readonly #outgoing = new CommandBatches<ToHub>((commands) => this.#state === "joined" && this.#write(commands));
  readonly #changed = new Wakeup();
  #socket: Zmq.Dealer | undefined;
  #end: WireEnd | undefined;
  #state: "away" | "greeting" | "joined" | "closed" = "away";
  #session = 0;
  #retry: NodeJS.Timeout | undefined;
  /** Present once this end has said bye. */
  #parted: Wakeup | undefined;

  constructor(settings: Settings, logger: Logger) {
    this.#settings = settings;
    this.#logger = logger;
    this.#outage = new Outage(`The ZeroMQ hub at ${settings.endpoint}`, logger);
  }

  async open(end: WireEnd): Promise<void> {
    const { endpoint, curveKey, connectTimeoutMs } = this.#settings;
    const driver = driverFor(this.#settings);
    const own = curveKey === undefined ? undefined : driver.curveKeyPair();
    const socket = new driver.Dealer({
      ...socketOptions(this.#settings),
      ...(own && { curveServerKey: curveKey ?? null, curvePublicKey: own.publicKey, curveSecretKey: own.secretKey }),
      // Nothing is queued for a connection that does not exist, so no frame outlives its session.
      immediate: true,
      reconnectInterval: 50,
      maxMessageSize: largestMessageBytes + frameSlackBytes,
    });
    this.#socket = socket;
    this.#end = end;
    socket.events.on("handshake", () => this.#greet());
    socket.events.on("disconnect", () => this.#part());
    socket.connect(endpoint);
    receiveAll(socket, (frames) => this.#receive(frames)).catch((err: unknown) =>
      this.#logger.error({ err }, "The ZeroMQ client has stopped reading its socket."),
    );
    await this.#changed.wait(connectTimeoutMs);
    if (this.#state === "away" || this.#state === "greeting")
      this.#outage.failed(
        this,
        `No answer within ${connectTimeoutMs} ms. Check the endpoint, and curve if it is in use.`,
      );
  }

  send(command: ToHub): void {
    if (this.#state === "joined") this.#outgoing.send(command);
  }

  flush(): void {
    this.#outgoing.flush();
  }

  readiness(): Readiness {
    if (this.#state === "closed") return { state: "not-ready" };
    return { state: "unknown", detail: this.#state === "joined" ? "Connected to the hub." : "Waiting for the hub." };
  }

  async close(deadline: AbortSignal): Promise<void> {
    if (this.#state === "joined") {
      this.#parted = new Wakeup();
      this.send({ op: "bye" });
      this.#outgoing.flush();
      await this.#parted.wait(farewellMs, deadline);
    }
    this.#state = "closed";
    this.#changed.wake();
    clearTimeout(this.#retry);
    this.#socket?.close();
  }

  #greet(): void {
    if (this.#state !== "away") return;
    this.#state = "greeting";
    this.#write([{ op: "hello", session: this.#session }]);
  }

  #write(commands: readonly ToHub[]): void {
    const session = this.#session;
    this.#socket?.send(pack(commands)).catch(() => session === this.#session && this.#part());
  }

  #part(isOrderly = false): void {
    if (this.#state === "closed") return;
    const wasJoined = this.#state === "joined";
    this.#state = "away";
    this.#session++;
    this.#outgoing.flush();
    clearTimeout(this.#retry);
    this.#retry = setTimeout(() => this.#greet(), greetMs);
    if (!wasJoined) return;
    this.#end?.lost(isOrderly);
    if (this.#parted === undefined) this.#outage.failed(this, "The connection has ended.");
    else this.#parted.wake();
  }

  #receive([frame]: Buffer[]): void {
    try {
      for (const command of unpack(frame as Buffer)) this.#take(command as unknown as FromHub);
    } catch (err) {
      this.#outage.failed(this, err);
      this.#part();
    }
  }

  #take(command: FromHub): void {
    if (command.op === "welcome") {
      if (command.session !== this.#session || this.#state !== "greeting") return;
      this.#state = "joined";
      this.#outage.recovered(this);
      this.#end?.joined(command.maxMessageBytes);
      this.#changed.wake();
    } else if (command.op === "bye" || command.op === "reset") {
      if (this.#state !== "joined") return;
      if (command.op === "bye" && this.#parted === undefined) this.#write([{ op: "bye" }]);
      this.#part(command.op === "bye");
    } else if (command.op === "error")
      this.#logger.warn({ reason: command.message }, "The ZeroMQ hub refused a command.");
    else if (this.#state === "joined" || command.op === "msg") this.#end?.take(command);
  }
}
