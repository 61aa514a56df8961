// Stops a server while a handler runs, and prints the length of the large answer that still arrives.
import { call, createApp, service } from "wirepact";
import { restServer } from "wirepact/rest";
import { z } from "zod";

const Files = service("files", { read: call({ output: z.string(), http: "GET /file" }) });
const http = restServer({ listen: {} });
const app = createApp({ name: "files" });
let stopped;
function read() {
  stopped = app.stop();
  return "x".repeat(4_000_000);
}
app.serve(Files, { read }, { via: http });
await app.start();
console.log(String((await (await fetch(`${http.url}/file`)).json()).length));
await stopped;
