// A peer made from docs/internals/mesh-wire.md alone. It shares no code with the mesh, nor any library.
import { createHash, createHmac, randomUUID } from "node:crypto";

export const sha256 = (bytes) => createHash("sha256").update(bytes).digest("base64url");

const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
const hashes = { HS256: "sha256", HS512: "sha512" };

export function jwt(claims, key, { alg = "HS256", typ = "JWT" } = {}) {
  const signed = `${part({ alg, typ })}.${part(claims)}`;
  return `${signed}.${
    alg === "none"
      ? ""
      : createHmac(hashes[alg] ?? "sha256", key)
          .update(signed)
          .digest("base64url")
  }`;
}

/** The header and claims of a JWT, or `undefined` if the key did not sign it. */
export function verified(token, key) {
  const [header, claims, signature] = String(token).split(".");
  if (createHmac("sha256", key).update(`${header}.${claims}`).digest("base64url") !== signature) return undefined;
  const parse = (text) => JSON.parse(Buffer.from(text, "base64url").toString());
  return { header: parse(header), claims: parse(claims) };
}

export function requestClaims(body, overrides = {}) {
  const iat = Math.floor(Date.now() / 1000);
  const binding = { dst: "billing", len: body.length, sha256: sha256(body) };
  return { iss: "legacy", aud: "prod", iat, exp: iat + 60, jti: randomUUID(), ...binding, ...overrides };
}

/** A signed answer to a request whose token has these claims. */
export function signedAnswer(request, key, status, body, overrides = {}) {
  const claims = { iss: request.dst, aud: request.aud, req: request.jti, status, sha256: sha256(body), ...overrides };
  return { status, body, headers: { "wirepact-signature": jwt(claims, key, { typ: "wirepact-answer+jwt" }) } };
}

function varint(value) {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}

export function field(number, value) {
  if (value === undefined) return Buffer.alloc(0);
  if (typeof value === "number") return Buffer.from([number * 8, ...varint(value)]);
  const bytes = Buffer.from(value);
  return Buffer.concat([Buffer.from([number * 8 + 2, ...varint(bytes.length)]), bytes]);
}

function fieldsOf(bytes) {
  let at = 0;
  const next = () => {
    const byte = bytes[at++];
    return byte < 128 ? byte : byte - 128 + 128 * next();
  };
  const fields = [];
  while (at < bytes.length) {
    const [tag, value] = [next(), next()];
    fields.push([tag >> 3, tag % 8 === 0 ? value : bytes.subarray(at, at + value)]);
    if (tag % 8 === 2) at += value;
  }
  return fields;
}

const listOf = (items) =>
  Buffer.concat(items.map((values) => field(1, Buffer.concat(values.map((value, n) => field(n + 1, value))))));
const itemsOf = (bytes) => fieldsOf(bytes).map(([, item]) => Object.fromEntries(fieldsOf(item)));

export const writeBatch = (messages) => listOf(messages.map((m) => [m.id, m.event, m.ttlMs, m.envelope]));
export const writeAcks = (acks) => listOf(acks.map(({ id, rejection }) => [id, rejection]));
export const readBatch = (bytes) =>
  itemsOf(bytes).map((f) => ({ id: `${f[1]}`, event: `${f[2]}`, ttlMs: f[3], envelope: f[4] }));
export const readAcks = (bytes) => itemsOf(bytes).map((f) => ({ id: `${f[1] ?? ""}`, rejection: f[2]?.toString() }));

export const envelopeOf = (label, data) => `${JSON.stringify(label)}\n${JSON.stringify(data)}`;

export function openEnvelope(bytes) {
  const end = bytes.indexOf(10);
  return { label: JSON.parse(bytes.subarray(0, end)), data: JSON.parse(bytes.subarray(end + 1)) };
}

export async function post(url, token, body, { path = "/mesh/deliver", method = "POST", headers = {} } = {}) {
  const authorization = token === undefined ? {} : { authorization: `Bearer ${token}` };
  const all = { "content-type": "application/x-protobuf", ...authorization, ...headers };
  const response = await fetch(url + path, { method, headers: all, body });
  const bytes = Buffer.from(await response.arrayBuffer());
  const problem = response.status === 200 ? {} : JSON.parse(bytes);
  return { status: response.status, signature: response.headers.get("wirepact-signature"), bytes, ...problem };
}
