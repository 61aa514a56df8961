import { pathToFileURL } from "node:url";
import { program } from "./program.mjs";

/* The program on the released library, in a process of its own. Its parent calls its methods. */

const [library, settings] = process.argv.slice(2);
const methods = program(await import(pathToFileURL(library)), JSON.parse(settings));

process.on("disconnect", () => process.exit());
process.on("message", ({ id, method, values }) =>
  methods[method](...values).then(
    (result) => process.send({ id, result }),
    (error) => process.send({ id, error: error.message }),
  ),
);
process.send({ id: 0, result: Object.keys(methods) });
