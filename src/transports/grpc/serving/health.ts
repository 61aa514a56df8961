import { quote } from "../../../contract/errors.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import { read, schema } from "../wire.ts";
import type { Exchange, Method } from "./exchange.ts";

const RequestType = schema.lookupType("grpc.health.v1.HealthCheckRequest");
const ResponseType = schema.lookupType("grpc.health.v1.HealthCheckResponse");

function response(status: "SERVING" | "NOT_SERVING" | "SERVICE_UNKNOWN"): Buffer {
  return bufferOf(ResponseType.encode(ResponseType.fromObject({ status })).finish());
}

/** The standard health service. It knows each served service by name, and the whole server as "". */
export class Health {
  readonly #services: ReadonlySet<string>;
  readonly #watches = new Map<Exchange, string>();
  #status = response("SERVING");

  constructor(services: readonly string[]) {
    this.#services = new Set(["", ...services]);
  }

  methods(): [path: string, method: Method][] {
    return [
      ["/grpc.health.v1.Health/Check", withService((exchange, service) => this.#check(exchange, service))],
      ["/grpc.health.v1.Health/Watch", withService((exchange, service) => this.#watch(exchange, service))],
    ];
  }

  drain(): void {
    this.#status = response("NOT_SERVING");
    for (const [watch, service] of this.#watches) if (this.#services.has(service)) watch.send(this.#status);
  }

  close(): void {
    for (const watch of this.#watches.keys()) watch.end();
  }

  #check(exchange: Exchange, service: string): void {
    if (this.#services.has(service)) {
      exchange.send(this.#status);
      exchange.end();
    } else {
      exchange.fail({ code: "not_found", message: `This server has no service ${quote(service)}.` });
    }
  }

  #watch(exchange: Exchange, service: string): void {
    this.#watches.set(exchange, service);
    exchange.onClose = (): void => void this.#watches.delete(exchange);
    exchange.send(this.#services.has(service) ? this.#status : response("SERVICE_UNKNOWN"));
  }
}

function withService(answer: (exchange: Exchange, service: string) => void): Method {
  return (exchange, request) => {
    const service = read(RequestType, request, (fields: { service: string }) => fields.service);
    if (service !== undefined) answer(exchange, service);
    else exchange.fail({ code: "malformed", message: "The message is not a grpc.health.v1.HealthCheckRequest." });
  };
}
