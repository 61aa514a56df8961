import { maxHeaderSize, STATUS_CODES } from "node:http";
import type { WireError } from "../../port/wire-error.ts";
import { problemType, writeProblem } from "../problem.ts";

/** The whole HTTP answer to bytes that Node's parser has refused. Node's own has no body to say why. */
export function answerUnparsable(error: Error): string {
  const [status, problem] = diagnose(error);
  const title = STATUS_CODES[status];
  const body = writeProblem(problem, status, title);
  const headers = `content-type: ${problemType}\r\ncontent-length: ${Buffer.byteLength(body)}\r\nconnection: close`;
  return `HTTP/1.1 ${status} ${title}\r\n${headers}\r\n\r\n${body}`;
}

function diagnose({ code, message: reason }: NodeJS.ErrnoException): [number, WireError] {
  if (code === "HPE_HEADER_OVERFLOW") {
    const message = `The URL and headers take more than ${maxHeaderSize} bytes, Node's --max-http-header-size.`;
    return [431, { code: "too_large", message }];
  }
  if (code === "ERR_HTTP_REQUEST_TIMEOUT") {
    return [408, { code: "timeout", message: "The request did not arrive in time." }];
  }
  const message = `The request is not valid HTTP/1.1 (${reason}). Percent-encode its URL, and keep line breaks out of header values.`;
  return [400, { code: "malformed", message }];
}
