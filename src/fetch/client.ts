import type { Codec } from "../codec/codec.ts";
import { maxValuesOf } from "../codec/count.ts";
import { json } from "../codec/json.ts";
import { hasCode, messageOf, WirepactError } from "../contract/errors.ts";
import { checkOptions, type KnownOptions } from "../contract/options.ts";
import { type AnyService, describeService, type OperationsOf } from "../contract/service.ts";
import type { Refused } from "../runtime/app/demands.ts";
import { type Line, methodsOf } from "../runtime/call/caller.ts";
import type { Client, ClientSettings } from "../runtime/call/types.ts";
import { knownClientSettings } from "../runtime/call/types.ts";
import { Encoding } from "../runtime/handler/encoding.ts";
import { noHeaders } from "../runtime/handler/headers.ts";
import { operationPath, type Reply, type Request } from "../transports/port/calls.ts";
import { addressOf, answerBytesOf, headersOf, messageBytesOf, replyOf } from "../transports/rest/protocol.ts";

export interface FetchClientOptions extends ClientSettings {
  /** The server's URL, with its base path if it has one. In a browser it may be relative to the page. */
  readonly url: string | URL;
  /** Default: the global `fetch`. */
  readonly fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
  /** "include" sends cookies to another origin. Default: "same-origin". */
  readonly credentials?: "omit" | "same-origin" | "include" | undefined;
  /** Default: 4 MiB. */
  readonly maxMessageBytes?: number | undefined;
  /** The most values in a request or an answer. Default: 250,000. */
  readonly maxValues?: number | undefined;
  /** Default: JSON. */
  readonly codec?: Codec | undefined;
}

const knownOptions: KnownOptions<FetchClientOptions> = {
  url: true,
  fetch: true,
  credentials: true,
  maxMessageBytes: true,
  codec: true,
  maxValues: true,
  ...knownClientSettings,
};

type StreamCheck<S extends AnyService> = "stream" extends OperationsOf<S>[keyof OperationsOf<S>]["kind"]
  ? Refused<"This service has a stream, and REST carries none.">
  : unknown;

/** A typed client for a `restServer`, wherever there is `fetch`. It needs no app. */
export function fetchClient<S extends AnyService>(
  service: S & StreamCheck<NoInfer<S>>,
  options: FetchClientOptions,
): Client<S> {
  checkOptions("fetchClient()", options, knownOptions);
  const { operations } = describeService("fetchClient", service);
  const refuseStream = ({ operation }: Pick<Request, "operation">): never => {
    const message = `"${operation.fullName}" is a stream, and REST carries none. Move it to a service of its own.`;
    throw new WirepactError("invalid_config", message);
  };
  for (const operation of operations) if (operation.kind === "stream") refuseStream({ operation });
  const { origin, basePath } = addressOf(options?.url, (globalThis as { location?: URL }).location?.href);
  const maxMessageBytes = messageBytesOf(options.maxMessageBytes);

  async function call(request: Request): Promise<Reply> {
    const { fetch: send = fetch, credentials } = options;
    try {
      const response = await send(origin + basePath + operationPath(request.operation), {
        method: "POST",
        headers: headersOf(request, request.timeoutMs),
        body: request.body.length === 0 ? undefined : request.body,
        credentials,
        redirect: "manual",
        signal: request.cancellation.signal,
      });
      const body = await readAnswer(response, answerBytesOf(maxMessageBytes));
      return replyOf(response.status, response.headers.get("content-type") ?? undefined, body, request.contentType);
    } catch (cause) {
      if (hasCode(cause, "too_large")) throw cause;
      const message = `${origin} did not answer (${messageOf(cause)}). The request may have run. From another origin, check the server's cors option.`;
      throw new WirepactError("unavailable", message, { cause });
    }
  }

  const name = "fetchClient";
  const encoding = new Encoding(
    { name, maxMessageBytes, codec: options.codec },
    { codecs: [json], maxValues: maxValuesOf(options.maxValues) },
  );
  const line: Line = { name, encoding, contextHeaders: () => noHeaders, call, stream: refuseStream };
  return methodsOf(operations, line, options, []) as Client<S>;
}

async function readAnswer(response: Response, maxBytes: number): Promise<Uint8Array> {
  let length = 0;
  const bounded = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller): void {
      length += chunk.length;
      if (length > maxBytes) controller.error();
      else controller.enqueue(chunk);
    },
  });
  try {
    return new Uint8Array(await new Response(response.body?.pipeThrough(bounded)).arrayBuffer());
  } catch (error) {
    if (length <= maxBytes) throw error;
    throw new WirepactError("too_large", `The answer is longer than ${maxBytes} bytes. Raise maxMessageBytes.`);
  }
}
