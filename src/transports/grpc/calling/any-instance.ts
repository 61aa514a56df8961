import type { SecureContextOptions } from "node:tls";
import type { StatusObject } from "@grpc/grpc-js";
import type { WirepactError } from "../../../contract/errors.ts";
import { type Failover, NotRun } from "../../kit/failover.ts";
import { addresseeHeader } from "../../port/discovery.ts";
import type { Readiness } from "../../port/transport.ts";
import { toWireError } from "../../port/wire-error.ts";
import type { Settings } from "../settings.ts";
import { errorIn } from "../status.ts";
import { encodeError, metadataNames } from "../wire.ts";
import { targetOf } from "./channel.ts";
import { Dialer } from "./dialer.ts";
import type { CallListener, Invoker, Outgoing, StartedCall } from "./invoker.ts";

/** A dialer that has gone unused this long is for an instance that has left, or for a client that is idle. */
const unusedMs = 60_000;

/**
 * Calls any live instance of an app. gRPC's UNAVAILABLE does not say whether a call was sent, so a call starts only
 * on a channel that is connected: one that could not connect has certainly sent nothing.
 */
export class AnyInstance implements Invoker {
  readonly #failover: Failover;
  readonly #tls: SecureContextOptions | undefined;
  readonly #settings: Settings;
  readonly #dialers = new Map<string, { readonly dialer: Dialer; usedAt: number }>();

  constructor(failover: Failover, tls: SecureContextOptions | undefined, settings: Settings) {
    this.#failover = failover;
    this.#tls = tls;
    this.#settings = settings;
  }

  start(outgoing: Outgoing, listener: CallListener): StartedCall {
    const { grpc } = this.#settings;
    let current: StartedCall | undefined;
    let isCancelled = false;
    const attempt = async (origin: string): Promise<StatusObject | NotRun | undefined> => {
      if (isCancelled) return undefined;
      const dialer = this.#dialerFor(origin);
      if (!(await dialer.connects())) return new NotRun("no connection could be made");
      if (isCancelled) return undefined;
      const status = await new Promise<StatusObject>((onReceiveStatus) => {
        current = dialer.start(outgoing, { ...listener, onReceiveStatus });
      });
      return isCancelled || status.code === grpc.status.OK ? status : this.#judge(origin, status);
    };
    outgoing.metadata.set(addresseeHeader, this.#failover.addressee);
    this.#failover.run({}, attempt).then(
      (status) => status && listener.onReceiveStatus(status),
      (error: WirepactError) => {
        const metadata = new grpc.Metadata();
        metadata.set(metadataNames.error, encodeError(toWireError(error)));
        listener.onReceiveStatus({ code: grpc.status.UNAVAILABLE, details: error.message, metadata });
      },
    );
    return {
      read: () => current?.read(),
      cancel(): void {
        isCancelled = true;
        current?.cancel();
      },
    };
  }

  async readiness(): Promise<Readiness> {
    const { finder } = this.#failover;
    const origins = (await finder.origins({})).filter((origin) => this.#failover.accepts(origin));
    const reports = await Promise.all(origins.map((origin) => this.#dialerFor(origin).readiness()));
    const best = reports.find(({ state }) => state === "ready") ?? reports[0];
    return best ?? { state: "not-ready", detail: finder.explainAbsence() };
  }

  async close(): Promise<void> {
    const closed = this.#failover.close();
    for (const { dialer } of this.#dialers.values()) dialer.close();
    await closed;
  }

  #judge(origin: string, status: StatusObject): StatusObject | NotRun {
    const { UNAVAILABLE, UNIMPLEMENTED } = this.#settings.grpc.status;
    const has = (name: string): boolean => status.metadata.get(name).length > 0;
    if (has(metadataNames.draining)) return new NotRun("it is stopping");
    if (has(metadataNames.misdirected)) return new NotRun("another app is there");
    if (errorIn(status) !== undefined) return status;
    if (status.code === UNIMPLEMENTED) return new NotRun("it does not serve this operation");
    if (status.code === UNAVAILABLE) this.#failover.finder.failed(origin);
    return status;
  }

  #dialerFor(origin: string): Dialer {
    const now = performance.now();
    let entry = this.#dialers.get(origin);
    if (entry === undefined) {
      for (const [other, { dialer, usedAt }] of this.#dialers) {
        if (now - usedAt > unusedMs && this.#dialers.delete(other)) dialer.release();
      }
      entry = { dialer: new Dialer(targetOf(this.#settings.grpc, origin, this.#tls), this.#settings), usedAt: now };
      this.#dialers.set(origin, entry);
    }
    entry.usedAt = now;
    return entry.dialer;
  }
}
