"""With stubs that protoc makes of depot.proto: calls a server, prints what it got, then serves until stdin closes."""
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import grpc_tools
from google.protobuf import descriptor_pb2, descriptor_pool, empty_pb2
from grpc_tools import protoc

address, folder = sys.argv[1:]
reflection = "node_modules/@grpc/reflection/build/proto/grpc/reflection/v1"
# An older protoc has no `optional`, which is a oneof of one field.
with open("test/grpc/depot.proto") as given, open(f"{folder}/depot.proto", "w") as copy:
    copy.write(given.read().replace("optional int32 floor = 8;", "oneof level { int32 floor = 8; }"))
includes = [f"-I{path}" for path in [folder, reflection, f"{grpc_tools.__path__[0]}/_proto"]]
outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
assert protoc.main(["protoc", *includes, *outputs, "depot.proto", "reflection.proto"]) == 0
sys.path.insert(0, folder)
import depot_pb2 as pb
import depot_pb2_grpc as rpc
import reflection_pb2
import reflection_pb2_grpc

parcel = pb.Parcel(
    parcel_id=2**53 + 1,
    size=pb.LARGE,
    label=b"\x00\xff",
    sent_at={"seconds": -2, "nanos": 500_000_000},
    offsets=[-1, 0, 300],
    scan={"first": pb.Scan(place_name="Åre 😀")},
    flags={2**64 - 1: True, 0: False},
    floor=0,
    street="",
    numbers=pb.Numbers(a=0.1, b=0.5, c=-(2**31), d=2**32 - 1, e=2**32 - 1, f=-1, g=2**64 - 1, h=-(2**63), i=2**64 - 1, j=-2),
)
channel = grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])
stub = rpc.DepotStub(channel)


def failure(work):
    try:
        work()
    except grpc.RpcError as error:
        return [error.code().name, error.details()]


def reflected():
    Request = reflection_pb2.ServerReflectionRequest
    requests = [Request(list_services="*"), Request(file_containing_symbol="depot.v1.Depot"), Request(file_containing_symbol="no")]
    listed, found, missing = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(iter(requests))
    pool = descriptor_pool.DescriptorPool()
    for file in reversed(found.file_descriptor_response.file_descriptor_proto):
        pool.Add(descriptor_pb2.FileDescriptorProto.FromString(file))
    fields = pool.FindServiceByName("depot.v1.Depot").methods_by_name["Echo"].input_type.fields_by_number
    return {
        "services": [service.name for service in listed.list_services_response.service],
        "types": [fields[4].message_type.full_name, fields[6].message_type.name],
        "missing": missing.error_response.error_code,
    }


steps = []
got = {
    "isEchoed": stub.Echo(parcel) == parcel,
    "isBlankEchoed": stub.Echo(pb.Parcel()) == pb.Parcel(),
    "who": stub.Who(empty_pb2.Empty(), metadata=[("x-user", "ada")]).text,
    "count": len(list(stub.Track(pb.Range(count=3000)))),
    "cut": failure(lambda: [steps.append(scan.step) for scan in stub.Track(pb.Range(count=3, then_fail="x"))]),
    "steps": steps,
    "declared": failure(lambda: stub.Fail(pb.Reason(text="twice"))),
    "invalid": failure(lambda: list(stub.Track(pb.Range(count=-1)))),
    "late": failure(lambda: stub.Fail(pb.Reason(text="hang"), timeout=0.1)),
    "unserved": failure(lambda: stub.Unserved(pb.Range())),
    "reflected": reflected(),
}


class Depot(rpc.DepotServicer):
    def Echo(self, request, context):
        return parcel if request == parcel else pb.Parcel(size=7)

    def Track(self, request, context):
        for step in range(request.count):
            yield pb.Scan(step=step)
        if request.then_fail:
            context.abort(grpc.StatusCode.DATA_LOSS, request.then_fail)

    def Fail(self, request, context):
        if request.text:
            context.abort(grpc.StatusCode[request.text], "Python says no.")
        return empty_pb2.Empty()

    def Who(self, request, context):
        return pb.Reason(text=f"{dict(context.invocation_metadata())['x-user']} {context.time_remaining() < 100}")


server = grpc.server(ThreadPoolExecutor(4))
rpc.add_DepotServicer_to_server(Depot(), server)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(json.dumps({"got": got, "port": port}), flush=True)
sys.stdin.read()
server.stop(0)
