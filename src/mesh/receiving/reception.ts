import type { Mount } from "../../http/mounting/mounts.ts";
import { canonicalSegment, pathOf, segmentsOf } from "../../http/mounting/spelling.ts";
import { deliverPath } from "../wire.ts";
import { notReceiving, refusal, write } from "./answers.ts";
import { notFound, type Receiver, routePaths } from "./receiver.ts";

/**
 * Picks the mesh's requests out of all that reach its listener or its handler. One guard stands before all of `/mesh/*`
 * under the advertised path. A proxy may rewrite that path, so a route is also served under any other, but only for a
 * token that is good for this app. Whatever else comes there may be meant for the host, or for another mesh in it.
 */
export class Reception {
  /** The latest run's. It stays after a stop, so that senders get a refusal that is signed. */
  receiver: Receiver | undefined;
  readonly #root: string;

  /** `root` is the advertised path, with no slash at its end. */
  constructor(root: string) {
    this.#root = root.toLowerCase();
  }

  accept(mount: Mount): void {
    const { receiver } = this;
    const path = this.#pathOf(mount.target);
    const isOwn = `${path}/`.startsWith(`${this.#root}/mesh/`);
    const route = isOwn ? path.slice(this.#root.length) : routePaths.find((each) => path.endsWith(each));
    const admission = route === undefined ? undefined : receiver?.admit(mount);
    if (route !== undefined && typeof admission === "object") receiver?.serve(mount, route, admission);
    else if (!isOwn && mount.pass !== undefined) mount.pass();
    else if (route === undefined) write(mount, notFound);
    else write(mount, typeof admission === "string" ? refusal(admission) : notStarted);
  }

  #pathOf(target: string): string {
    if (target === this.#root + deliverPath) return target;
    return pathOf(segmentsOf(target.split("?", 1)[0] ?? "").map(canonicalSegment)).toLowerCase();
  }
}

const notStarted = notReceiving("The app has not started.");
