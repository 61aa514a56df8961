import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { expect, onTestFinished } from "vitest";
import { zeromq } from "wirepact/zeromq";
import { Dealer } from "zeromq";
import { freePort } from "../servers/free-port.ts";
import { testApp } from "../support/apps.ts";

export const range = (length) => Array.from({ length }, (_, n) => n);
export const freeEndpoint = async () => `tcp://127.0.0.1:${await freePort()}`;

/** Starts an app, and gives it with what `register` returned. */
export async function started(name, via, register = (_app, _via) => ({})) {
  const app = testApp(name, { transports: [via] });
  const made = register(app, via);
  await app.start();
  return { ...made, app, via };
}

export const startHub = (options = {}, register = undefined) =>
  started("hub", zeromq({ role: "server", ...options }), register);
export const startClient = (endpoint, register, options = {}) =>
  started("client", zeromq({ role: "client", endpoint, ...options }), register);

export const publishing =
  (event, options = {}) =>
  (app, via) =>
    app.publisher(event, { via, ...options });

export const recording =
  (event, options = {}, then = (_data) => {}) =>
  (app, via) => {
    const seen = [];
    const record = (data) => {
      seen.push(data.n);
      return then(data);
    };
    app.subscribe(event, record, { via, ...options });
    return { seen };
  };

export const isConnected = async ({ app }) => (await app.readiness()).transports[0].detail === "Connected to the hub.";

/** A bare socket on the test's hub, and the plain commands that it has been sent. */
export function connect(endpoint, options = {}) {
  const socket = new Dealer({ linger: 0, ...options });
  onTestFinished(() => socket.close());
  const connected = new Promise((resolve) => socket.events.on("handshake", resolve));
  socket.connect(endpoint);
  const answers = [];
  void (async () => {
    for await (const [head] of socket) if (head[0] !== 1 && !head.includes("ping")) answers.push(JSON.parse(head));
  })();
  return { socket, answers, connected };
}

/** Runs a program until the test ends, and collects the lines that it prints. */
export function run(command, args) {
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "inherit"] });
  const lines = [];
  createInterface(child.stdout).on("line", (line) => lines.push(line));
  const exited = new Promise((resolve) => child.on("close", resolve));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  return { child, lines, exited };
}

const runPeer = (...args) => run(process.execPath, ["--import", "tsx", "test/zeromq/peer.ts", ...args]);

export async function readyPeer(...args) {
  const peer = runPeer(...args);
  await expect.poll(() => peer.lines).toContain("ready");
  return peer;
}
