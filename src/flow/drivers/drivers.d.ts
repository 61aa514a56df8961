/**
 * Each optional driver is required by a `.cjs` file of this folder, and nowhere else.
 * - It is CommonJS, since only a plain `require("name")` is lazy, synchronous and seen by every bundler.
 * - The `try` around it tells a bundler that the package may be absent.
 * - A file has one driver, so that a bundle gets only those of the entry points that it uses.
 */
declare module "*.cjs" {
  const requireDriver: import("./load.ts").RequireDriver;
  export default requireDriver;
}
