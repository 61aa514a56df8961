import type * as Zmq from "zeromq";
import { WirepactError } from "../../../contract/errors.ts";
import type { Logger } from "../../../flow/logger.ts";
import { inMicrotask } from "../../../flow/microtask.ts";
import { finishesBefore, pause } from "../../../flow/waiting.ts";
import { CommandBatches, type Fields, fromPlain, isPacked, pack, toPlain, unpack } from "../framing.ts";
import type { Settings } from "../options.ts";
import { type FromHub, faultIn, frameSlackBytes, type ToHub } from "../protocol.ts";
import { driverFor, farewellMs, receiveAll, socketOptions } from "../socket.ts";
import type { Peer } from "./group.ts";
import { Hub } from "./hub.ts";

/** A peer on the socket. It is answered in the form that it first used. */
interface Remote extends Peer {
  readonly key: string;
  readonly isPacked: boolean;
  readonly outgoing: CommandBatches<FromHub>;
  hasMisspoken?: true;
  /** Set while the hub waits for its answer to a farewell. */
  answered?: () => void;
}

const probeMs = 1000;

/** A hub, and the ROUTER socket through which other processes reach it. */
export class Router {
  readonly hub: Hub;
  readonly #settings: Settings;
  readonly #logger: Logger;
  readonly #socket: Zmq.Router;
  readonly #remotes = new Map<string, Remote>();
  readonly #timers: NodeJS.Timeout[] = [];
  #endpoint: string | undefined;
  #isClosing = false;

  constructor(settings: Settings, logger: Logger) {
    const { curveKey, maxMessageBytes } = settings;
    this.#settings = settings;
    this.#logger = logger;
    this.hub = new Hub(maxMessageBytes, logger);
    this.#socket = new (driverFor(settings).Router)({
      ...socketOptions(settings),
      ...(curveKey !== undefined && { curveServer: true, curveSecretKey: curveKey }),
      mandatory: true,
      // A second connection under a routing id must not get what is meant for the first.
      handover: false,
      maxMessageSize: maxMessageBytes + frameSlackBytes,
    });
  }

  /** Present while the socket is bound and being read. */
  get endpoint(): string | undefined {
    return this.#endpoint;
  }

  async open(): Promise<void> {
    const { settleMs } = this.#settings;
    await this.#bind();
    this.#endpoint = this.#socket.lastEndpoint ?? undefined;
    receiveAll(this.#socket, (frames) => this.#receive(frames)).catch((err: unknown) => {
      this.#endpoint = undefined;
      this.#logger.error({ err }, "The ZeroMQ hub has stopped reading its socket.");
    });
    // A ROUTER does not say which peer it has lost, but a send to that one fails.
    const soon = setTimeout(() => this.#probe(), 10);
    this.#socket.events.on("disconnect", () => this.#isClosing || soon.refresh());
    this.#timers.push(
      soon,
      setInterval(() => this.#probe(), probeMs),
    );
    if (settleMs === 0) this.hub.enter("running");
    else this.#timers.push(setTimeout(() => this.hub.enter("running"), settleMs));
  }

  /** Has the clients stop sending, and hands everything that it holds to the subscribers. */
  async close(deadline: AbortSignal): Promise<void> {
    this.#isClosing = true;
    for (const timer of this.#timers) clearTimeout(timer);
    this.hub.enter("closing");
    await this.#tellAll("closing", deadline);
    if (!(await this.#tellAll("bye", deadline)))
      this.#logger.warn({}, "The ZeroMQ hub has stopped before every client had confirmed its last messages.");
    this.#endpoint = undefined;
    this.#socket.close();
  }

  /** ZeroMQ frees an address in the background, so one that a hub has just left gets a moment. */
  async #bind(): Promise<void> {
    const { endpoint } = this.#settings;
    for (let triesLeft = 10; ; triesLeft--) {
      try {
        return await this.#socket.bind(endpoint);
      } catch (cause) {
        const { code, message } = cause as NodeJS.ErrnoException;
        if (code !== "EADDRINUSE" || triesLeft === 0) {
          const what = `The ZeroMQ hub cannot bind ${endpoint}: ${message}.`;
          throw new WirepactError("unavailable", `${what} Give a free endpoint on this machine.`, { cause });
        }
        await pause(25);
      }
    }
  }

  async #tellAll(op: "closing" | "bye", deadline: AbortSignal): Promise<boolean> {
    this.hub.flush();
    const answers = [...this.#remotes.values()].map(
      (remote) =>
        new Promise<void>((resolve) => {
          remote.answered = resolve;
          remote.send({ op });
          remote.outgoing.flush();
          if (!remote.isPacked) resolve();
        }),
    );
    return answers.length === 0 || finishesBefore(Promise.all(answers), deadline, farewellMs);
  }

  #probe(): void {
    for (const remote of this.#remotes.values()) remote.send({ op: "ping" });
  }

  #receive([address, ...frames]: Buffer[]): void {
    if (address === undefined || frames[0] === undefined) return;
    const packed = isPacked(frames[0]);
    const known = this.#remotes.get(address.toString("latin1"));
    let remote = known ?? this.#admit(address, packed, false);
    let commands: Fields[];
    try {
      commands = packed ? unpack(frames[0]) : [fromPlain(frames)];
    } catch (error) {
      this.#correct(remote, (error as Error).message);
      return;
    }
    // A client that the hub has dropped must learn that its subscriptions are gone.
    if (known === undefined && packed && commands[0]?.op !== "hello") remote.send({ op: "reset" });
    for (const fields of commands) {
      const fault = faultIn(fields);
      const command = fields as unknown as ToHub;
      if (fault !== undefined) this.#correct(remote, fault);
      else if (command.op === "hello") {
        if (this.#isClosing) continue;
        this.#drop(remote);
        remote = this.#admit(address, packed, true);
        remote.send({ op: "welcome", session: command.session, maxMessageBytes: this.hub.maxMessageBytes });
      } else if (command.op === "paused") remote.answered?.();
      else if (command.op === "bye") {
        remote.send({ op: "bye" });
        remote.outgoing.flush();
        this.#drop(remote);
        return;
      } else this.hub.take(remote, command);
    }
  }

  #admit(address: Buffer, packed: boolean, hasGreeted: boolean): Remote {
    const key = address.toString("latin1");
    const write = (frames: (string | Buffer)[]): void => {
      this.#socket.send([address, ...frames]).catch((err: NodeJS.ErrnoException) => {
        if (this.#drop(remote) && err.code !== "EHOSTUNREACH")
          this.#logger.warn({ err }, "The ZeroMQ hub has dropped a peer that does not read its socket.");
      });
    };
    const outgoing = new CommandBatches<FromHub>((commands) => {
      if (this.#socket.closed || this.#remotes.get(key) !== remote) return;
      if (packed) write([pack(commands)]);
      else for (const command of commands) toPlain(command, () => this.#skip(remote, command)).forEach(write);
    });
    const remote: Remote = { key, isPacked: packed, hasGreeted, outgoing, send: (command) => outgoing.send(command) };
    this.#remotes.set(key, remote);
    return remote;
  }

  /** A message that cannot be put in plain form must not use up its subscriber's credit. */
  #skip(remote: Remote, command: FromHub): void {
    if (command.op !== "msg") return;
    this.#logger.warn({ channel: command.channel }, "A message with a malformed head was skipped.");
    inMicrotask(() => this.hub.take(remote, { op: "credit", sub: command.sub }));
  }

  #drop(remote: Remote): boolean {
    if (this.#remotes.get(remote.key) !== remote) return false;
    this.#remotes.delete(remote.key);
    this.hub.forget(remote, this.#isClosing);
    remote.answered?.();
    return true;
  }

  #correct(remote: Remote, message: string): void {
    remote.send({ op: "error", message });
    if (!remote.hasMisspoken) this.#logger.warn({ reason: message }, "A ZeroMQ peer has sent a malformed command.");
    remote.hasMisspoken = true;
  }
}
