import { expect, test } from "vitest";
import { meshProto } from "../../src/mesh/proto-text.ts";
import { grpcProto, healthProto } from "../../src/transports/grpc/proto-text.ts";

test.for([
  ["mesh", meshProto],
  ["grpc", grpcProto],
  ["grpc-health", healthProto],
])("the published %s.proto is the text that the code speaks", async ([name, text]) => {
  await expect(text).toMatchFileSnapshot(`../../proto/${name}.proto`);
});
