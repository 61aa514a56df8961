import type * as amqp from "amqplib";
import { isWirepactError, WirepactError } from "../../contract/errors.ts";
import { ignore } from "../../flow/ignore.ts";
import { setImmediate } from "../../flow/real-time.ts";
import { farewell } from "../../flow/waiting.ts";
import type { Address, Settings } from "./settings.ts";

export type Driver = typeof amqp;

/** One AMQP connection, made when a channel is wanted. After a loss it is made again, to the next node. */
export class Connection {
  /** The broker's reason, while a resource alarm keeps it from reading. */
  blockedBy: string | undefined;
  onUnblocked: () => void = ignore;
  readonly #driver: Driver;
  readonly #settings: Settings;
  readonly #name: string;
  #model: Promise<amqp.ChannelModel> | undefined;
  #socket = new AbortController();
  #dials = 0;
  #isClosed = false;

  constructor(driver: Driver, settings: Settings, name: string) {
    this.#driver = driver;
    this.#settings = settings;
    this.#name = name;
  }

  /** Runs some work on a channel of its own, since the broker closes a channel on which it refuses anything. */
  async aside<T>(work: (channel: amqp.Channel) => Promise<T>): Promise<T> {
    const channel = await (await this.model()).createChannel();
    channel.on("error", ignore);
    return work(channel).finally(() => channel.close().catch(ignore));
  }

  model(): Promise<amqp.ChannelModel> {
    if (this.#isClosed) return Promise.reject(new WirepactError("not_running", "The app has stopped."));
    this.#model ??= this.#connect();
    return this.#model;
  }

  /** Destroys the socket, in whatever state, which fails everything that waits on it. */
  sever(): void {
    this.#socket.abort();
  }

  async close(deadline: AbortSignal): Promise<void> {
    this.#isClosed = true;
    const closed = this.#model?.then((model) => model.close());
    if (closed !== undefined) await farewell(closed, deadline);
    this.sever();
  }

  /** Tries each node once. A refusal says more than a node that is down, so it is the failure to report. */
  async #connect(): Promise<amqp.ChannelModel> {
    const { addresses } = this.#settings;
    const failures: WirepactError[] = [];
    while (failures.length < addresses.length && !this.#isClosed) {
      try {
        return await this.#dial(addresses[this.#dials++ % addresses.length] as Address);
      } catch (error) {
        failures.push(explain(error as Error, this.#settings));
      }
    }
    this.#model = undefined;
    throw failures.find(({ code }) => code !== "unavailable") ?? failures[0];
  }

  async #dial({ url, login }: Address): Promise<amqp.ChannelModel> {
    const { tls, connectTimeoutMs } = this.#settings;
    const socket = new AbortController();
    this.#socket = socket;
    const options = {
      ...tls,
      noDelay: true,
      signal: socket.signal,
      credentials: login && this.#driver.credentials.plain(...login),
      clientProperties: { connection_name: this.#name },
    };
    const late = new Error(`no answer within connectTimeoutMs, ${connectTimeoutMs}`);
    const timer = setTimeout(() => socket.abort(late), connectTimeoutMs);
    const model = await this.#driver
      .connect(url.href, options as amqp.SocketOptions)
      .catch((error) => Promise.reject(socket.signal.reason ?? error))
      .finally(() => clearTimeout(timer));
    model.on("error", ignore).on("close", () => {
      this.#model = this.blockedBy = undefined;
      // The driver only half closes a socket, which a dead peer would leave open. Its last frame goes first.
      setImmediate(() => socket.abort());
    });
    model.on("blocked", (reason: string) => {
      this.blockedBy = reason;
    });
    return model.on("unblocked", () => {
      this.blockedBy = undefined;
      this.onUnblocked();
    });
  }
}

export function explain(cause: Error, { subject }: Settings): WirepactError {
  if (isWirepactError(cause)) return cause;
  const said = cause.message || (cause as NodeJS.ErrnoException).code;
  const [code, remedy] = /^Handshake terminated.*ACCESS.REFUSED/.test(cause.message)
    ? ["unauthenticated", "Check the user and password in url."]
    : /ACCESS.REFUSED|Expected ConnectionOpenOk/.test(cause.message)
      ? ["permission_denied", "Check that the virtual host in url exists, and the user's permissions in it."]
      : /PRECONDITION.FAILED/.test(cause.message)
        ? ["invalid_config", "Remove what is in the way from the broker, or choose another exchange."]
        : ["unavailable", "Check url and tls, and that the broker is running."];
  return new WirepactError(code, `${subject} cannot be used (${said}). ${remedy}`, { cause });
}
