import { once } from "node:events";
import { connect, createServer, type Server, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** How long a fault waits for traffic to strike. */
const patienceMs = 1000;

interface Connection {
  readonly client: Socket;
  readonly server: Socket;
  losesAnswer: boolean;
}

/** Forwards TCP between two ports of 127.0.0.1. Each fault strikes a connection in use, and says if it found one. */
export class FaultyProxy {
  readonly name: string;
  readonly #listener: Server;
  readonly #connections = new Set<Connection>();
  #traps: ((connection: Connection) => void)[] = [];

  constructor(name: string, targetPort: number) {
    this.name = name;
    this.#listener = createServer({ noDelay: true }, (client) => this.#forward(client, targetPort));
  }

  async listen(port: number): Promise<void> {
    await once(this.#listener.listen(port, "127.0.0.1"), "listening");
  }

  /** Says whether a client sends something in the time that a fault would wait. */
  isInUse(): Promise<boolean> {
    return this.#strike(() => {});
  }

  /** Resets the next connection to send, before the server has what it sent. */
  cut(): Promise<boolean> {
    return this.#strike((connection) => this.#reset(connection));
  }

  /** Lets the next request through, and resets its connection in place of the answer. */
  dropAck(): Promise<boolean> {
    return this.#strike((connection) => {
      connection.losesAnswer = true;
    });
  }

  /** Holds the next connection's bytes in both directions, and then delivers them, even if their sender has gone. */
  async stall(ms: number): Promise<boolean> {
    let held: Socket[] = [];
    const hasStruck = await this.#strike(({ client, server }) => {
      held = [client, server];
      for (const socket of held) socket.cork();
    });
    if (hasStruck) await sleep(ms);
    for (const socket of held) socket.uncork();
    return hasStruck;
  }

  close(): void {
    this.#listener.close();
    for (const connection of this.#connections) this.#reset(connection);
  }

  #strike(harm: (connection: Connection) => void): Promise<boolean> {
    return new Promise((resolve) => {
      const trap = (connection: Connection): void => {
        clearTimeout(timer);
        harm(connection);
        resolve(true);
      };
      const timer = setTimeout(() => {
        this.#traps = this.#traps.filter((other) => other !== trap);
        resolve(false);
      }, patienceMs);
      this.#traps.push(trap);
    });
  }

  #forward(client: Socket, port: number): void {
    const server = connect({ port, host: "127.0.0.1", noDelay: true });
    const connection: Connection = { client, server, losesAnswer: false };
    this.#connections.add(connection);
    client.on("data", (chunk) => {
      this.#traps.shift()?.(connection);
      if (server.writable) server.write(chunk);
    });
    server.on("data", (chunk) => {
      if (connection.losesAnswer) this.#reset(connection);
      else if (client.writable) client.write(chunk);
    });
    for (const [socket, other] of [
      [client, server],
      [server, client],
    ] as const) {
      socket.on("error", () => {});
      socket.on("close", () => {
        // `end` would flush a stalled socket, so it waits for the stall.
        const finish = (): void => {
          if (other.writableCorked > 0 && !other.destroyed) return void setTimeout(finish, 50);
          other.destroySoon();
          this.#connections.delete(connection);
        };
        finish();
      });
    }
  }

  #reset({ client, server }: Connection): void {
    if (!client.destroyed) client.resetAndDestroy();
    server.destroy();
  }
}
