import { binaryOf } from "./binary.ts";
import { freePort } from "./free-port.ts";
import { createHome } from "./home.ts";

export interface RedisServer {
  readonly port: number;
  /** Ends the server and deletes its data. */
  stop(): Promise<void>;
}

/** Starts a new server on 127.0.0.1, with these lines of redis.conf. It ends with this process at the latest. */
export async function startRedis(settings: Readonly<Record<string, string | number>> = {}): Promise<RedisServer> {
  const binary = binaryOf("redis");
  const port = await freePort();
  const home = createHome("redis");
  const flags = Object.entries({ ...settings, port, bind: "127.0.0.1", dir: home.folder });
  const args = flags.flatMap(([name, value]) => [`--${name}`, String(value)]);
  try {
    await home.start(binary, args, (log) => log.includes("Ready to accept connections"));
  } catch (error) {
    await home.remove();
    throw error;
  }
  return { port, stop: () => home.remove() };
}
