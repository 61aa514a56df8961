/** The text of the page's compiled files, by path. scripts/build.mjs writes this module. */
declare module "#dashboard-page" {
  const files: Readonly<Record<string, string>>;
  export default files;
}
