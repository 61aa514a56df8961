// After each test file, notes the version of every copy of the driver that its process has loaded.
import { appendFileSync, readFileSync } from "node:fs";
import { Session } from "node:inspector";
import { afterAll } from "vitest";

const { WIREPACT_DRIVER: name, WIREPACT_DRIVER_VERSIONS: notes } = process.env;

/** The debugger lists every script that has run, whether it was required or imported. */
function loadedUrls() {
  const urls = [];
  const session = new Session();
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => urls.push(params.url));
  session.post("Debugger.enable");
  session.disconnect();
  return urls;
}

afterAll(() => {
  const folder = `/node_modules/${name}/`;
  const own = loadedUrls().filter((url) => url.startsWith("file:") && url.includes(folder));
  for (const copy of new Set(own.map((url) => url.slice(0, url.lastIndexOf(folder) + folder.length)))) {
    appendFileSync(notes, `${JSON.parse(readFileSync(new URL("package.json", copy), "utf8")).version}\n`);
  }
});
