import { inMicrotask } from "../../../flow/microtask.ts";
import type { Readiness } from "../../port/transport.ts";
import type { Settings } from "../settings.ts";
import { metadataNames } from "../wire.ts";
import { type OwnChannel, openChannel, type Target } from "./channel.ts";
import {
  type CallListener,
  channelInvoker,
  type Invoker,
  type Outgoing,
  type StartedCall,
  settledState,
} from "./invoker.ts";

interface Dialed extends OwnChannel {
  readonly invoker: Invoker;
  calls: number;
  connecting: Promise<void> | undefined;
}

const connectTimeoutMs = 5000;

/**
 * Keeps a channel to one target. A channel that has failed refuses calls until its backoff ends, so it is replaced
 * instead: each call then meets a connection, or a fresh attempt at one, which the calls waiting for it share.
 */
export class Dialer implements Invoker {
  readonly #target: Target;
  readonly #settings: Settings;
  #current: Dialed | undefined;
  #isClosed = false;

  constructor(target: Target, settings: Settings) {
    this.#target = target;
    this.#settings = settings;
  }

  start(outgoing: Outgoing, listener: CallListener): StartedCall {
    const dialed = this.#dial();
    dialed.calls++;
    return dialed.invoker.start(outgoing, {
      ...listener,
      onReceiveStatus: (status) => {
        dialed.calls--;
        if (dialed !== this.#current || status.metadata.get(metadataNames.draining).length > 0) this.#retire(dialed);
        listener.onReceiveStatus(status);
      },
    });
  }

  readiness(): Promise<Readiness> {
    return this.#dial().invoker.readiness();
  }

  /** Connects if need be. Resolves to whether a call that starts now has a connection. */
  async connects(): Promise<boolean> {
    if (this.#isClosed) return false;
    const dialed = this.#dial();
    await dialed.connecting;
    return dialed === this.#current;
  }

  /** Closes once the running calls have ended. */
  release(): void {
    if (this.#current !== undefined) this.#retire(this.#current);
  }

  close(): void {
    this.#isClosed = true;
    this.#current?.close();
    this.#current = undefined;
  }

  #dial(): Dialed {
    const { READY, TRANSIENT_FAILURE } = this.#settings.grpc.connectivityState;
    const state = this.#current?.channel.getConnectivityState(false);
    if (state === TRANSIENT_FAILURE) this.#retire(this.#current as Dialed);
    this.#current ??= this.#open();
    const dialed = this.#current;
    if (state !== READY) dialed.connecting ??= this.#connect(dialed);
    return dialed;
  }

  #open(): Dialed {
    const own = openChannel(this.#target, this.#settings);
    return { ...own, invoker: channelInvoker(this.#settings.grpc, own.channel), calls: 0, connecting: undefined };
  }

  /** grpc-js puts no limit on connecting. Closing the channel fails the calls that wait for it. */
  async #connect(dialed: Dialed): Promise<void> {
    const state = await settledState(this.#settings.grpc, dialed.channel, connectTimeoutMs);
    dialed.connecting = undefined;
    if (state === "READY") return;
    this.#retire(dialed);
    if (state === "CONNECTING") dialed.close();
  }

  /** The channel takes no more calls, and closes after its last. */
  #retire(dialed: Dialed): void {
    if (dialed === this.#current) this.#current = undefined;
    // Those who watch its state must see why it failed before it closes.
    if (dialed.calls === 0) inMicrotask(() => dialed.close());
  }
}
