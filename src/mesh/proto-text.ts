/** The text of proto/mesh.proto, which a test keeps the same. */
export const meshProto = `// The bodies of POST /mesh/deliver. There is no gRPC service; docs/internals/mesh-wire.md describes the exchange.
syntax = "proto3";

package wirepact.mesh;

message DeliverRequest {
  // 1 to 1,000 messages, in the order in which they are to be stored.
  repeated Message messages = 1;
}

message Message {
  string id = 1;
  string event = 2;
  // The time that the message has left to live. Absent: it never expires. 0: it has expired.
  optional uint64 ttl_ms = 3;
  // The bytes that the publisher wrote, never re-serialized.
  bytes envelope = 4;
}

message DeliverResponse {
  // One for each message of the request, in the same order.
  repeated Ack acks = 1;
}

message Ack {
  string id = 1;
  // Absent: the message is committed, now or earlier. Present: why it can never be accepted.
  optional string rejection = 2;
}
`;
