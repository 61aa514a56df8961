/** The text of proto/grpc.proto, which a test keeps the same. */
export const grpcProto = `// The messages of every Wirepact method. docs/internals/wire-formats.md describes the exchange.
//   rpc <call>(Request) returns (Reply);
//   rpc <stream>(Request) returns (stream Items);
syntax = "proto3";

package wirepact.grpc;

message Request {
  // JSON, unless the metadata "wirepact-content-type" names another codec. Empty: no input.
  bytes body = 1;
}

message Reply {
  // In the request's codec.
  bytes body = 1;
  // Only for a caller that sent the metadata "wirepact-caller".
  Error error = 2;
}

message Items {
  // In order, each in the request's codec.
  repeated bytes items = 1;
  // Only for a caller that sent the metadata "wirepact-caller". It ends the stream, after the items.
  Error error = 2;
}

// The value of the trailer "wirepact-error-bin".
message Error {
  string code = 1;
  string message = 2;
  // The operation declares this code.
  bool declared = 3;
  // A declared error's data, always as JSON.
  bytes data = 4;
  repeated Issue issues = 5;
  // The whole did not fit in a trailer, so the data and issues are left out and the message may be cut short.
  bool truncated = 6;
}

// One way in which an input fails its schema.
message Issue {
  string path = 1;
  string message = 2;
}
`;

/** The text of proto/grpc-health.proto, which a test keeps the same. */
export const healthProto = `// The part of gRPC's standard health protocol that a Wirepact server answers.
syntax = "proto3";

package grpc.health.v1;

service Health {
  rpc Check(HealthCheckRequest) returns (HealthCheckResponse);
  rpc Watch(HealthCheckRequest) returns (stream HealthCheckResponse);
}

message HealthCheckRequest {
  // Empty: the server as a whole.
  string service = 1;
}

message HealthCheckResponse {
  enum ServingStatus {
    UNKNOWN = 0;
    SERVING = 1;
    NOT_SERVING = 2;
    SERVICE_UNKNOWN = 3;
  }
  ServingStatus status = 1;
}
`;
