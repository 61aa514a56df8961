import { readFileSync } from "node:fs";
import { buildSync } from "esbuild";

/**
 * Writes the package's JavaScript. Node takes longer to find and link a module than to run it, so the modules that the
 * same entry points use become one file. None is minified, or written twice.
 */
export function bundle(outdir, root = process.cwd()) {
  const { exports, bin } = JSON.parse(readFileSync(`${root}/package.json`, "utf8"));
  const entries = [...new Set(targetsOf([exports, bin]))].filter((path) => /dist\/(?!cjs\/).*\.js$/.test(path));
  buildSync({
    absWorkingDir: root,
    entryPoints: entries.map((path) => path.replace(/dist(.*)js$/, "src$1ts")),
    outbase: "src",
    outdir,
    chunkNames: "shared/[name]-[hash]",
    // The files that require drivers stay CommonJS: src/flow/drivers/drivers.d.ts says why.
    loader: { ".cjs": "copy" },
    assetNames: "drivers/[name]",
    bundle: true,
    splitting: true,
    packages: "external",
    external: ["#dashboard-page"],
    platform: "node",
    format: "esm",
    target: "node20.19",
  });
}

function targetsOf(conditions) {
  return typeof conditions === "string" ? [conditions] : Object.values(conditions).flatMap(targetsOf);
}
