import { extname } from "node:path";
import { WirepactError } from "../../contract/errors.ts";

export interface Asset {
  readonly contentType: string;
  readonly body: Buffer | string;
}

const contentTypes: Readonly<Record<string, string>> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

/** The page's files, by the path of their URL. They are part of the code, so no request ever names a file. */
export async function loadAssets(): Promise<ReadonlyMap<string, Asset>> {
  const { default: files } = await import("#dashboard-page").catch((cause: unknown) => {
    throw new WirepactError("invalid_config", "The dashboard's page is not compiled. Run npm run build.", { cause });
  });
  const assets = new Map<string, Asset>();
  for (const [path, body] of Object.entries(files)) {
    const contentType = contentTypes[extname(path)];
    if (contentType !== undefined) assets.set(path === "index.html" ? "/" : `/${path}`, { contentType, body });
  }
  return assets;
}
