import type * as GrpcJs from "@grpc/grpc-js";
import { maxTimerMs, wholeNumber } from "../../contract/numbers.ts";
import requireGrpc from "../../flow/drivers/grpc.cjs";
import { loadDriver } from "../../flow/drivers/load.ts";
import { maxBatchBytes } from "../kit/batching/packing.ts";
import { limits } from "../port/message.ts";
import { directCalls } from "../port/semantics.ts";
import { Definition, type PackageDefinition } from "./typed/definition.ts";
import { batchBytes } from "./wire.ts";

export type Driver = typeof GrpcJs;

export interface GrpcOptions {
  /** A package definition from @grpc/proto-loader. A service with the full name of one of its own speaks its messages. */
  readonly proto?: PackageDefinition | undefined;
  /** The largest input, output or stream item. Default: 4 MiB. */
  readonly maxMessageBytes?: number | undefined;
  /** How often the peer is pinged, and how long it has to answer before its connection is dropped. Default: 15 s. */
  readonly keepAliveMs?: number | undefined;
}

export interface Settings {
  readonly grpc: Driver;
  readonly definition: Definition | undefined;
  readonly maxMessageBytes: number;
  /** What servers and channels both tell grpc-js. */
  readonly driverOptions: GrpcJs.ChannelOptions;
}

export const semantics = Object.freeze({ ...directCalls, nativeStreaming: true } as const);

export function settingsOf(neededBy: string, options: GrpcOptions): Settings {
  const maxMessageBytes = wholeNumber("maxMessageBytes", options.maxMessageBytes ?? limits.messageBytes, {
    max: 2 ** 30,
  });
  const keepAliveMs = wholeNumber("keepAliveMs", options.keepAliveMs ?? 15_000, { max: maxTimerMs });
  return {
    grpc: loadDriver<Driver>(requireGrpc, neededBy),
    definition: options.proto === undefined ? undefined : new Definition(neededBy, options.proto),
    maxMessageBytes,
    driverOptions: {
      "grpc.enable_channelz": 0,
      // The largest item may share its message with an almost full batch, and with framing.
      "grpc.max_receive_message_length": Math.max(maxMessageBytes + 2 * batchBytes, maxBatchBytes),
      "grpc.keepalive_time_ms": keepAliveMs,
      "grpc.keepalive_timeout_ms": keepAliveMs,
    },
  };
}
