import { EventEmitter } from "node:events";
import type { PoolClient } from "pg";
import { WirepactError } from "../../../../contract/errors.ts";
import { deadHandle } from "../connection/failures.ts";

type Method = (...values: unknown[]) => unknown;

/** Methods of a client that send nothing. */
const harmless = new Set<PropertyKey>(["getTransactionStatus", "escapeLiteral", "escapeIdentifier", "getTypeParser"]);

/**
 * A pg client is a connection, which goes on to other transactions. So the user's code gets a stand-in for it, whose
 * methods stop working at `kill`: `query`, and any that the user's own set-up has given the client.
 */
export function handleOn(client: PoolClient): { readonly handle: PoolClient; kill(): void } {
  let isAlive = true;
  const handle = new Proxy(client, {
    get(_, name): unknown {
      const member = Reflect.get(client, name);
      if (typeof member !== "function" || name in EventEmitter.prototype) return member;
      if (harmless.has(name)) return member.bind(client);
      if (name === "release" || name === "end") return refuseToEnd;
      const self = name === "query" ? client : handle;
      return (...values: unknown[]) => (isAlive ? Reflect.apply(member, self, values) : refuse(values));
    },
  });
  const kill = (): void => {
    isAlive = false;
  };
  return { handle, kill };
}

/** Fails in the way that the caller listens for: a callback, a throw for a cursor or stream, or else a promise. */
function refuse(values: unknown[]): unknown {
  const callback = values.at(-1);
  if (typeof callback === "function") return process.nextTick(callback, deadHandle());
  if (typeof (values[0] as { submit?: Method } | undefined)?.submit === "function") throw deadHandle();
  return Promise.reject(deadHandle());
}

function refuseToEnd(): never {
  throw new WirepactError(
    "invalid_argument",
    "This client belongs to a transaction that Wirepact opened, and Wirepact releases it. Only return or throw.",
  );
}
