import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, posix, resolve } from "node:path";
import { expect, onTestFinished } from "vitest";
import { scratch } from "../support/scratch.ts";

/** The Markdown files in a folder and below it, but for what is installed or built. */
function pagesIn(folder) {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = posix.join(folder, entry.name);
    if (entry.isDirectory()) return /^(\..*|node_modules|dist|generated)$/.test(entry.name) ? [] : pagesIn(path);
    return path.endsWith(".md") ? [path] : [];
  });
}

export const pages = pagesIn(".");

const proseOf = (page) => readFileSync(page, "utf8").replace(/^ *```.*?^ *```$/gms, "");

/** The anchors that GitHub gives a page's headings. A repeated one is numbered. */
function anchorsOf(page) {
  const slugs = [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier === 0 ? slug : `${slug}-${earlier}`;
  });
}

/** The targets of a page's relative links, images and link definitions that lead to no file, or to no heading. */
export function brokenLinksOf(page) {
  const prose = proseOf(page).replace(/`[^`\n]*`/g, "");
  const targets = [...prose.matchAll(/(?:\]\(|^\[[^\]]+\]: +|\b(?:src|href)=")([^\s)"]+)/gm)].map(
    ([, target]) => target,
  );
  return targets.filter((target) => {
    if (/^[a-z]+:/.test(target)) return false;
    const [path, anchor] = target.split("#");
    const file = path === "" ? page : join(dirname(page), path);
    return !existsSync(file) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
  });
}

/**
 * The ```ts blocks of a page. Each is a module, which may also use the names in prelude.d.ts. One that begins with
 * `// name.ts` has that name, by which the page's other blocks import it. Lines keep the numbers they have on the page.
 */
export function blocksOf(page) {
  const text = readFileSync(page, "utf8");
  return [...text.matchAll(/^ *```(?:ts|typescript)\n(.*?)^ *```$/gms)].map(({ 1: code, index }) => {
    const line = text.slice(0, index).split("\n").length;
    const name = /^\/\/ ([\w-]+\.ts)\n/.exec(code)?.[1] ?? `line-${line}.ts`;
    const heading = [...text.slice(0, index).matchAll(/^#+ (.*)/gm)].at(-1)?.[1];
    return { page, heading, path: `${page}/${name}`, code: "\n".repeat(line) + code };
  });
}

/** Writes blocks into a temporary project, in which "wirepact" is the source. Returns its folder. */
export function projectOf(blocks) {
  const folder = scratch()();
  // The decorators are those of a NestJS project.
  const compilerOptions = { experimentalDecorators: true, emitDecoratorMetadata: true };
  const tsconfig = {
    extends: resolve("tsconfig.json"),
    compilerOptions,
    include: ["**/*.ts", resolve("test/examples/prelude.d.ts")],
  };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(tsconfig));
  writeFileSync(join(folder, "package.json"), JSON.stringify({ type: "module" }));
  symlinkSync(resolve("node_modules"), join(folder, "node_modules"), "junction");
  for (const { path, code } of blocks) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), code, { flag: "wx" });
  }
  return folder;
}

export const hasTransaction = ({ code }) => /transaction|publishIn|\btx\b/i.test(code);

/**
 * The project of a guide, for a test that runs it. The test fails unless each block that has a transaction was loaded,
 * in this process or another. transactions.test.ts looks for these calls, so write the page as a string literal.
 */
export function guideProject(page, moreFiles = []) {
  const markOf = scratch();
  const blocks = blocksOf(page).map((block, index) => ({ ...block, mark: markOf(`loaded-${index}`) }));
  const marked = blocks.map((block) => {
    const leaveMark = `process.getBuiltinModule("node:fs").writeFileSync(${JSON.stringify(block.mark)}, "");`;
    return hasTransaction(block) ? { ...block, code: leaveMark + block.code } : block;
  });
  onTestFinished(() => {
    const unused = blocks.filter((block) => hasTransaction(block) && !existsSync(block.mark)).map(({ path }) => path);
    expect(unused, "blocks that have a transaction, and that the test never ran").toEqual([]);
  });
  return projectOf([...marked, ...moreFiles]);
}

/** The pages that a test in this folder runs through `guideProject`. */
export function guidesWithATest() {
  const files = readdirSync("test/examples").filter((name) => name.endsWith(".test.ts"));
  const source = files.map((name) => readFileSync(`test/examples/${name}`, "utf8")).join("\n");
  return [...source.matchAll(/^[^/*\n]*\bguideProject\(\s*"([^"]+)"/gm)].map(([, page]) => page);
}

/** Starts a block that is a whole program. It ends with the test at the latest. */
export function runProgram(cwd, file, env = {}) {
  const child = spawn(process.execPath, ["--import", "tsx", file], { cwd, env: { ...process.env, ...env } });
  const ended = once(child, "close");
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", (text) => (output += text));
  const stop = () => {
    child.kill();
    return ended;
  };
  return { ended, stop, output: () => output };
}
