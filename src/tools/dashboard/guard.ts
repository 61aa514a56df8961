import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { WirepactError } from "../../contract/errors.ts";

/*
 * The token travels in a header that the page sets, and never in a cookie, so another site's request has no way to
 * borrow it. The checks of Host and Origin stand behind that.
 */

/** Sent with every answer. The page may run only its own files, and may not turn text into markup. */
export const protections = {
  "content-security-policy": [
    ...["default-src 'none'", "script-src 'self'", "style-src 'self'", "img-src 'self'", "connect-src 'self'"],
    ...["base-uri 'none'", "form-action 'none'", "frame-ancestors 'none'"],
    ...["require-trusted-types-for 'script'", "trusted-types 'none'"],
  ].join("; "),
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
} as const;

/** A name that DNS has pointed at this machine is refused. Any port is allowed, since a tunnel may change it. */
export function checkHost({ headers }: IncomingMessage): void {
  if (/^(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?$/i.test(headers.host ?? "")) return;
  throw new WirepactError("permission_denied", "The dashboard answers only as 127.0.0.1 or localhost.");
}

export function checkCaller({ headers }: IncomingMessage, token: string): void {
  const own = `http://${headers.host?.toLowerCase()}`;
  if ((headers.origin ?? own) !== own || (headers["sec-fetch-site"] ?? "same-origin") !== "same-origin") {
    throw new WirepactError("permission_denied", "The dashboard takes requests only from its own page.");
  }
  if (!timingSafeEqual(digestOf(headers.authorization ?? ""), digestOf(`Bearer ${token}`))) {
    throw new WirepactError(
      "unauthenticated",
      "This page has no token, or that of a dashboard that has since been restarted. " +
        "Open the whole address that wirepact dashboard printed last, token included.",
    );
  }
}

function digestOf(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}
