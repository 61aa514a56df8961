import type {
  ChannelInterface as Channel,
  Client,
  InterceptingCall,
  Interceptor,
  Metadata,
  StatusObject,
} from "@grpc/grpc-js";
import type { Operation } from "../../../contract/service.ts";
import { inMicrotask } from "../../../flow/microtask.ts";
import type { Readiness } from "../../port/transport.ts";
import type { Driver } from "../settings.ts";
import { asIs } from "../wire.ts";

/** Any grpc-js client, or anything that makes calls as one does. */
export type SuppliedClient = Pick<Client, "makeUnaryRequest" | "makeServerStreamRequest"> &
  Partial<Pick<Client, "getChannel">>;

export interface Outgoing {
  readonly operation: Operation;
  readonly path: string;
  readonly metadata: Metadata;
  /** Milliseconds since the epoch, or infinity. */
  readonly deadline: number;
  readonly message: Buffer;
}

/** Its functions are called without `this`. */
export interface CallListener {
  readonly onReceiveMetadata: (metadata: Metadata) => void;
  readonly onReceiveMessage: (message: Buffer) => void;
  /** Comes once, last, and never before `start` has returned. */
  readonly onReceiveStatus: (status: StatusObject) => void;
}

export interface StartedCall {
  /** Asks for one more message. The first is asked for already. */
  read(): void;
  cancel(): void;
}

/** A way to start gRPC calls. */
export interface Invoker {
  start(outgoing: Outgoing, listener: CallListener): StartedCall;
  readiness(): Promise<Readiness>;
  close(): void | Promise<void>;
}

const readinessMs = 2000;

/**
 * Calls on a channel. An interceptor takes the answers and asks for each one, since the stream that a client returns
 * would read 16 messages ahead of a slow reader.
 */
export function channelInvoker(grpc: Driver, channel: Channel): Invoker {
  const client = new grpc.Client("", grpc.credentials.createInsecure(), { channelOverride: channel });
  return {
    start({ path, metadata, deadline, message }: Outgoing, listener: CallListener): StartedCall {
      let call!: InterceptingCall;
      const take: Interceptor = (options, nextCall) => {
        call = new grpc.InterceptingCall(nextCall(options), { start: (sent, _, next) => next(sent, listener) });
        return call;
      };
      const options = { deadline, interceptors: [take] };
      const stream = client.makeServerStreamRequest(path, asIs, asIs, message, metadata, options);
      call.startRead();
      return { read: () => call.startRead(), cancel: () => stream.cancel() };
    },
    readiness: () => readinessOf(grpc, channel),
    close(): void {},
  };
}

/** Calls through a client, so that its interceptors run. */
export function clientInvoker(grpc: Driver, client: SuppliedClient): Invoker {
  return {
    start: (outgoing, listener) => (outgoing.operation.kind === "call" ? unary : streaming)(client, outgoing, listener),
    async readiness(): Promise<Readiness> {
      const channel = client.getChannel?.();
      return channel ? readinessOf(grpc, channel) : { state: "unknown", detail: "The client has no channel to ask." };
    },
    close(): void {},
  };
}

function unary(client: SuppliedClient, outgoing: Outgoing, listener: CallListener): StartedCall {
  const { path, metadata, deadline, message } = outgoing;
  const call = client.makeUnaryRequest(path, asIs, asIs, message, metadata, { deadline }, (error, reply) =>
    inMicrotask(() => {
      if (reply) listener.onReceiveMessage(reply);
      listener.onReceiveStatus(error ?? { code: 0, details: "", metadata });
    }),
  );
  return { read(): void {}, cancel: () => call.cancel() };
}

function streaming(client: SuppliedClient, outgoing: Outgoing, listener: CallListener): StartedCall {
  const { path, metadata, deadline, message } = outgoing;
  const call = client.makeServerStreamRequest(path, asIs, asIs, message, metadata, { deadline });
  call.on("metadata", listener.onReceiveMetadata);
  call.on("data", (items: Buffer) => {
    call.pause();
    listener.onReceiveMessage(items);
  });
  // The status says the same, and it overtakes the messages that the stream still holds.
  call.on("error", () => {});
  call.on("status", (status: StatusObject) => {
    while (call.read() !== null);
    listener.onReceiveStatus(status);
  });
  return { read: () => void call.resume(), cancel: () => call.cancel() };
}

/** Connects if need be, and gives the channel's state once it is no longer trying, or when the time is up. */
export async function settledState(grpc: Driver, channel: Channel, withinMs: number): Promise<string> {
  const { IDLE, CONNECTING } = grpc.connectivityState;
  const deadline = Date.now() + withinMs;
  let state = channel.getConnectivityState(false);
  while ((state === IDLE || state === CONNECTING) && Date.now() < deadline) {
    await new Promise((resolve) => {
      channel.watchConnectivityState(state, deadline, resolve);
      channel.getConnectivityState(true);
    });
    state = channel.getConnectivityState(false);
  }
  return grpc.connectivityState[state];
}

async function readinessOf(grpc: Driver, channel: Channel): Promise<Readiness> {
  const state = await settledState(grpc, channel, readinessMs);
  return state === "READY" ? { state: "ready" } : { state: "not-ready", detail: `The channel is ${state}.` };
}
