import { createHash, randomUUID } from "node:crypto";
import { createSigner, createVerifier, TokenError } from "fast-jwt";
import { WirepactError } from "../contract/errors.ts";
import { isBytes } from "../contract/kinds.ts";
import { isAppName } from "../contract/names.ts";

/** A cluster's shared secret: 32 bytes or more. White space around text is ignored. */
export type ClusterKey = string | Uint8Array;

const minKeyBytes = 32;
const lifetimeSeconds = 60;
const skewSeconds = 30;
const answerType = "wirepact-answer+jwt";

/** Why a request gets 401. A sender shows these words and not the answer's, which anyone could have written. */
export const refusals = {
  missing_token: "The request has no bearer token.",
  malformed_token: "The token is not a JWT with the claims iss, aud, iat, exp, jti, dst, len and sha256.",
  wrong_algorithm: "The token is not signed with HS256.",
  wrong_key: "The token is not signed with a key that the receiver has. Give both apps the same mesh key.",
  wrong_cluster: "The token is for another cluster.",
  wrong_destination: "The token is for another app than the one at this address.",
  expired: "The token has expired. Check the clocks of both machines.",
  not_yet_valid: "The token was issued in the future. Check the clocks of both machines.",
  too_long_lived: `The token lasts longer than ${lifetimeSeconds} s.`,
  wrong_body: "The body is not the one that the token was made for.",
} as const;

export type Refusal = keyof typeof refusals;

type Claims = Readonly<Record<string, unknown>>;

interface Key {
  signRequest(claims: Claims): string;
  verifyRequest(token: string): Claims;
  signAnswer(claims: Claims): string;
  verifyAnswer(token: string): Claims;
}

/** The first key signs requests. */
export type Keyring = readonly [Key, ...Key[]];

/** The sender's side of one request. */
export interface Ticket {
  readonly token: string;
  /** Whether the destination itself gave this answer to this request. */
  isAnsweredBy(signature: unknown, status: number, body: Uint8Array): boolean;
}

/** The receiver's side of one request whose token is good. */
export interface Admission {
  readonly origin: string;
  /** The body's length, as the sender vouches for it. */
  readonly length: number;
  covers(body: Uint8Array): boolean;
  sign(status: number, body: Uint8Array): string;
}

export function keyringOf(option: ClusterKey | readonly ClusterKey[]): Keyring {
  const [first, ...others] = Array.isArray(option) ? option : [option];
  return [keyOf(first), ...others.map(keyOf)];
}

function keyOf(secret: unknown): Key {
  const unusable = (fault: string): WirepactError =>
    new WirepactError("invalid_config", `A mesh key ${fault}. Make one with: npx wirepact keygen`);
  if (typeof secret !== "string" && !isBytes(secret)) throw unusable("is missing, or is not text or bytes");
  const key = typeof secret === "string" ? Buffer.from(secret.trim()) : Buffer.from(secret);
  if (key.length < minKeyBytes) throw unusable(`has ${key.length} bytes, and needs ${minKeyBytes} or more`);
  try {
    return {
      signRequest: createSigner({ key, algorithm: "HS256" }),
      // Times are checked with the other claims, so that each refusal has its own cause.
      verifyRequest: createVerifier({ key, algorithms: ["HS256"], ignoreExpiration: true, ignoreNotBefore: true }),
      signAnswer: createSigner({
        key,
        algorithm: "HS256",
        noTimestamp: true,
        header: { alg: "HS256", typ: answerType },
      }),
      verifyAnswer: createVerifier({ key, algorithms: ["HS256"], checkTyp: answerType }),
    };
  } catch {
    throw unusable("is half of a key pair, and must be a shared secret");
  }
}

/** Makes and checks one app's tokens. */
export class Tokens {
  readonly #keys: Keyring;
  readonly #cluster: string;
  readonly #app: string;

  constructor(keys: Keyring, cluster: string, app: string) {
    this.#keys = keys;
    this.#cluster = cluster;
    this.#app = app;
  }

  issue(destination: string, body: Uint8Array): Ticket {
    const [key] = this.#keys;
    const jti = randomUUID();
    const iat = Math.floor(Date.now() / 1000);
    const identity = { iss: this.#app, aud: this.#cluster, iat, exp: iat + lifetimeSeconds, jti };
    return {
      token: key.signRequest({ ...identity, dst: destination, len: body.length, sha256: digestOf(body) }),
      isAnsweredBy: (signature, status, answer): boolean => {
        try {
          const claims = key.verifyAnswer(signature as string);
          const expected = this.#answerClaims(destination, jti, status, answer);
          return Object.entries(expected).every(([name, value]) => claims[name] === value);
        } catch {
          return false;
        }
      },
    };
  }

  admit(authorization: string | undefined): Admission | Refusal {
    const token = /^bearer +(\S+)$/i.exec(authorization ?? "")?.[1];
    if (token === undefined) return "missing_token";
    for (const key of this.#keys) {
      try {
        return this.#admit(key.verifyRequest(token), key);
      } catch (error) {
        const { code } = error as TokenError;
        const { invalidSignature, invalidAlgorithm, missingSignature } = TokenError.codes;
        if (code === invalidAlgorithm || code === missingSignature) return "wrong_algorithm";
        if (code !== invalidSignature) return "malformed_token";
      }
    }
    return "wrong_key";
  }

  #admit({ iss, aud, iat, exp, jti, dst, len, sha256 }: Claims, key: Key): Admission | Refusal {
    if (!isAppName(iss) || !isShortText(jti) || !isShortText(dst) || !isShortText(sha256)) return "malformed_token";
    if (!isCount(iat) || !isCount(exp) || !isCount(len)) return "malformed_token";
    if (![aud].flat().includes(this.#cluster)) return "wrong_cluster";
    if (dst !== this.#app) return "wrong_destination";
    const now = Date.now() / 1000;
    if (now > exp + skewSeconds) return "expired";
    if (iat > now + skewSeconds) return "not_yet_valid";
    if (exp - iat > lifetimeSeconds) return "too_long_lived";
    return {
      origin: iss,
      length: len,
      covers: (body) => body.length === len && digestOf(body) === sha256,
      sign: (status, body) => key.signAnswer(this.#answerClaims(this.#app, jti, status, body)),
    };
  }

  /** An answer lacks most of a request's claims and has its own type, so neither passes for the other. */
  #answerClaims(app: string, jti: string, status: number, body: Uint8Array): Claims {
    return { iss: app, aud: this.#cluster, req: jti, status, sha256: digestOf(body) };
  }
}

function digestOf(body: Uint8Array): string {
  return createHash("sha256").update(body).digest("base64url");
}

function isShortText(value: unknown): value is string {
  return typeof value === "string" && value.length > 0 && value.length <= 200;
}

function isCount(value: unknown): value is number {
  return typeof value === "number" && Number.isFinite(value) && value >= 0;
}
