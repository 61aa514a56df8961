import { expect, test } from "vitest";
import { consul } from "wirepact/consul";

test.each([
  ["http://127.0.0.1:8500/", true],
  [" LOCALHOST:8500 ", true],
  ["https://[::1]:8501", true],
  ["http://consul.invalid:8500", false],
  ["192.0.2.1:8500", false],
])("whether an agent at %j is on this machine: %s", (url, isLocal) => {
  expect(consul({ url }).isLocal).toBe(isLocal);
});

test.each([
  ["http://127.0.0.1:8500", /must be an object/],
  [{ url: "" }, /url of consul\(\) is not usable/],
  [{ url: "unix:///run/consul.sock" }, /http or https URL/],
  [{ url: "http://127.0.0.1:8500/?token=secret" }, /goes in the token option/],
  [{ url: "http://user:secret@127.0.0.1:8500" }, /no path, query or password/],
  [{ url: "http://127.0.0.1:8500", tls: {} }, /is not encrypted/],
  [{ token: "secret\nmore" }, /token of consul\(\) is not usable/],
  [{ token: 42 }, /token of consul\(\) is not usable/],
])("%j is refused, and the error repeats no secret", (options, message) => {
  expect(() => consul(options)).toThrow(message);
  const discreet = { code: "invalid_config", message: expect.not.stringContaining("secret") };
  expect(() => consul(options)).toThrow(expect.objectContaining(discreet));
});
