import { constants, type Http2Session, type ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import { setImmediate } from "../../../flow/real-time.ts";
import { Reader } from "../../../http/reader.ts";
import type { Unread } from "../../../http/unread.ts";

/**
 * Who reads one server's answers. A connection's calls have one reader, since they leave together and none shows its own
 * progress. Each stream has its own, so that a paused one holds up nothing else.
 */
export class Readers {
  readonly #unread: Unread;
  readonly #sockets = new Map<string, Socket>();
  readonly #bySession = new WeakMap<Http2Session, Reader>();
  /** The turn of the newest message that each connection has let out. */
  readonly #latestOut = new WeakMap<Http2Session, number>();
  readonly #watches = new WeakMap<ServerHttp2Stream, Set<() => void>>();
  #turns = 0;

  constructor(unread: Unread) {
    this.#unread = unread;
  }

  /** A session will not let its socket be destroyed, and itself ends only once its peer has read everything. */
  know(socket: Socket): void {
    const peer = peerOf(socket);
    this.#sockets.set(peer, socket);
    socket.once("close", () => this.#sockets.get(peer) === socket && this.#sockets.delete(peer));
  }

  /** Gives nothing for a call that has closed. */
  ofCall({ session }: ServerHttp2Stream): Reader | undefined {
    if (session === undefined || session.destroyed) return undefined;
    let reader = this.#bySession.get(session);
    if (reader === undefined) {
      const socket = this.#sockets.get(peerOf(session.socket));
      reader = new Reader(this.#unread, {
        cutOff: () => afterRead(() => socket?.destroy()),
        sentBytes: () => socket?.bytesWritten ?? 0,
      });
      this.#bySession.set(session, reader);
    }
    return reader;
  }

  ofStream(stream: ServerHttp2Stream): Reader {
    return new Reader(this.#unread, { isStream: true, cutOff: () => cancel(stream) });
  }

  /**
   * Notes that a message is being sent, and the result that it has gone out. Other traffic makes a connection look
   * live, so a reply that later messages have passed gets as long as a paused stream does, and no longer.
   */
  sending(stream: ServerHttp2Stream, replyBytes: number): () => void {
    const { session } = stream;
    if (session === undefined) return () => {};
    const turn = ++this.#turns;
    const latest = (): number => this.#latestOut.get(session) ?? 0;
    const unwatch = this.#unread.watchReply(
      replyBytes,
      () => latest() > turn,
      () => cancel(stream),
    );
    if (unwatch !== undefined) this.#watchesOf(stream).add(unwatch);
    return () => {
      if (turn > latest()) this.#latestOut.set(session, turn);
      if (unwatch === undefined) return;
      this.#watchesOf(stream).delete(unwatch);
      unwatch();
    };
  }

  /** A batch has many replies on their way, and they share one listener. */
  #watchesOf(stream: ServerHttp2Stream): Set<() => void> {
    const known = this.#watches.get(stream);
    if (known !== undefined) return known;
    const watches = new Set<() => void>();
    this.#watches.set(stream, watches);
    stream.once("close", () => {
      for (const unwatch of watches) unwatch();
    });
    return watches;
  }
}

function cancel(stream: ServerHttp2Stream): void {
  afterRead(() => {
    stream.close(constants.NGHTTP2_CANCEL);
    afterRead(() => stream.destroy());
  });
}

function peerOf({ localAddress, remoteAddress, remotePort }: Socket): string {
  return `${localAddress} ${remoteAddress} ${remotePort}`;
}

/** Destroying a session inside its own read corrupts Node's heap. */
function afterRead(work: () => void): void {
  setImmediate(work);
}
