import type { Operation } from "../../contract/service.ts";
import type { MaybePromise } from "../../flow/maybe.ts";
import type { ItemSource, Reply, Request, Route } from "../../transports/port/calls.ts";
import type { Headers } from "../../transports/port/message.ts";
import type { Transport } from "../../transports/port/transport.ts";
import { errorTypeOf, spanning } from "./ending.ts";
import type { Instruments, Traced } from "./instruments.ts";

/** Spans for calls and streams on one transport, whether they are native or emulated there. */
export class CallTracing {
  readonly #instruments: Instruments;
  readonly #via: Transport;

  constructor(instruments: Instruments, via: Transport) {
    this.#instruments = instruments;
    this.#via = via;
  }

  route(route: Route): Route {
    const { operation } = route;
    return {
      operation,
      call: (incoming) => {
        const traced = this.#begin("server", operation, incoming.headers);
        return spanning(traced, () => route.call({ ...incoming, headers: traced.headers }), codeIn);
      },
      stream: async (incoming, sink) => {
        const traced = this.#begin("server", operation, incoming.headers);
        return spanning(
          traced,
          () => route.stream({ ...incoming, headers: traced.headers }, sink),
          (error) => error?.code,
        );
      },
    };
  }

  call(request: Request, send: (request: Request) => MaybePromise<Reply>): MaybePromise<Reply> {
    const traced = this.#begin("client", request.operation, request.headers);
    request.cancellation.onCancel((reason) => traced.end(errorTypeOf(reason)));
    return spanning(traced, () => send({ ...request, headers: traced.headers }), codeIn);
  }

  stream(request: Request, open: (request: Request) => ItemSource): ItemSource {
    const traced = this.#begin("client", request.operation, request.headers);
    request.cancellation.onCancel((reason) => traced.end(errorTypeOf(reason)));
    const source = traced.within(() => open({ ...request, headers: traced.headers }));
    return {
      async read() {
        try {
          const items = await source.read();
          if (items === undefined) traced.end();
          return items;
        } catch (error) {
          traced.end(errorTypeOf(error));
          throw error;
        }
      },
    };
  }

  #begin(side: "client" | "server", { service, name }: Operation, headers: Headers): Traced {
    const method = `${service}/${name}`;
    return this.#instruments.begin({
      name: method,
      kind: side === "client" ? "CLIENT" : "SERVER",
      attributes: { "rpc.system.name": "wirepact", "rpc.method": method, "wirepact.transport": this.#via.name },
      headers,
      duration: this.#instruments.durations[side],
    });
  }
}

function codeIn({ error }: Reply): string | undefined {
  return error?.code;
}
