import type { MethodDefinition } from "@grpc/grpc-js";
import { hasCode, messageOf, WirepactError } from "../../../contract/errors.ts";
import requireReflection from "../../../flow/drivers/grpc-reflection.cjs";
import { loadDriver } from "../../../flow/drivers/load.ts";
import type { Logger } from "../../../flow/logger.ts";
import { type Descriptors, FileType } from "../typed/descriptors.ts";
import type { Conversation } from "./exchange.ts";

/** As much of a grpc-js duplex call as the driver's handlers use. */
interface Duplex {
  on(event: string, listener: (request: object) => void): void;
  write(response: object): void;
}

type Handler = (call: Duplex) => void;
type Method = MethodDefinition<object, object>;

interface ServiceTaker {
  addService(methods: Record<string, Method>, handlers: Record<string, Handler>): void;
}

interface ReflectionDriver {
  readonly ReflectionService: new (
    definition: object,
    options: { services: string[] },
  ) => { addToServer(server: ServiceTaker): void };
}

/** Unless it was asked for by name, a server does without a driver that is not installed or cannot find its files. */
export function reflectionMethods(
  option: boolean | undefined,
  logger: Logger,
  loads: ReadonlySet<Descriptors>,
  services: string[],
): [path: string, method: Conversation][] {
  if (option === false) return [];
  try {
    return methodsOf(loadDriver<ReflectionDriver>(requireReflection, "gRPC reflection"), loads, services);
  } catch (error) {
    if (option === true || !hasCode(error, "missing_driver")) throw error;
    logger.warn({ via: "grpcServer" }, `${messageOf(error)}, or set reflection: false.`);
    return [];
  }
}

function methodsOf(
  driver: ReflectionDriver,
  loads: ReadonlySet<Descriptors>,
  services: string[],
): [path: string, method: Conversation][] {
  const fileDescriptorProtos = [...loads].flatMap(({ files }) => files.map((file) => FileType.encode(file).finish()));
  const reflection = new driver.ReflectionService({ all: { fileDescriptorProtos } }, { services });
  const found: [string, Conversation][] = [];
  try {
    reflection.addToServer({
      addService(methods, handlers): void {
        for (const [name, method] of Object.entries(methods)) {
          found.push([method.path, conversationOf(method, handlers[name] as Handler)]);
        }
      },
    });
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== "ENOENT") throw cause;
    const text =
      "gRPC reflection cannot start: @grpc/reflection reads .proto files from its own folder, which a bundle does " +
      "not have. Mark @grpc/reflection as external and install it beside the bundle";
    throw new WirepactError("missing_driver", text, { cause });
  }
  return found;
}

/** The handler gets one request at a time. On a real call it would queue answers without bound for a caller that reads none. */
function conversationOf(method: Method, handler: Handler): Conversation {
  return {
    answer(message: Buffer): Buffer {
      let receive: ((request: object) => void) | undefined;
      let response: object | undefined;
      handler({
        on(event, listener): void {
          if (event === "data") receive = listener;
        },
        write(written): void {
          response = written;
        },
      });
      receive?.(method.requestDeserialize(message));
      if (response === undefined) throw new WirepactError("internal", "@grpc/reflection did not answer a request.");
      return method.responseSerialize(response);
    },
  };
}
