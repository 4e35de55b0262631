// Where the doors' sockets are. A path follows from the state directory and the door, so it outlasts a daemon.
import { BosnError, messageOf } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import { encode } from "../base/text.ts";
import { DOOR_ENGINE_FILE } from "../engine/discovery.ts";
import { DOOR_DESTINATION } from "../model/names.ts";
import type { Owner } from "../model/owner.ts";
import { exists, ifExists, replaceFile } from "../base/platform/files.ts";
import type { Host } from "../base/platform/host.ts";
import type { Address } from "../base/platform/socket.ts";
import type { StatePaths } from "../base/platform/state_paths.ts";
import type { DoorVariant } from "../store/registry/doors.ts";

/** With a socket's name this stays under the 103 bytes that macOS allows. */
const LONGEST_DIRECTORY = 78;

export class DoorSockets {
  readonly #directory: string;
  readonly #uid: number | null;

  constructor({ run }: StatePaths, { uid }: Host) {
    this.#uid = uid;
    this.#directory = encode(run).length <= LONGEST_DIRECTORY ? run : `/tmp/bosn-doors-${sha256(run).slice(0, 12)}`;
  }

  get routerPath(): string {
    return `${this.#directory}/router.sock`;
  }

  pathOf({ workspace, stack }: Owner, { namesOf, callId, compose, overrides = [] }: DoorVariant = {}): string {
    const parts = [
      workspace,
      stack,
      namesOf,
      callId,
      compose && `compose ${compose.project} ${compose.usesNothing}`,
      compose?.onlyReads && "reads",
      ...overrides.map(({ key, text }) => `${key}=${text}`),
    ];
    return `${this.#directory}/door-${sha256(parts.filter(Boolean).join("\0")).slice(0, 12)}.sock`;
  }

  /** Returns a directory that holds the socket as `docker.sock`, for a sandbox to mount. */
  share(path: string): string {
    const directory = `${path}.d`;
    const link = `${path}.d/docker.sock`;
    if (ifExists(() => Deno.lstatSync(link))?.ino === Deno.lstatSync(path).ino) return directory;
    Deno.mkdirSync(directory, { recursive: true });
    // Any user in the sandbox may use it. On the host, the directory above keeps others out.
    Deno.chmodSync(directory, 0o755);
    Deno.chmodSync(path, 0o666);
    ifExists(() => Deno.removeSync(link));
    Deno.linkSync(path, link);
    return directory;
  }

  isDoor(path: string): boolean {
    return path.startsWith(`${this.#directory}/door-`) || path === `${DOOR_DESTINATION}/docker.sock`;
  }

  listen(path: string, engine: Address): Deno.Listener {
    try {
      Deno.mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
      const { isDirectory, uid, mode } = Deno.lstatSync(this.#directory);
      if (!isDirectory || uid !== this.#uid || ((mode ?? 0) & 0o077) !== 0) {
        throw new Error("its directory is not private to this user");
      }
      const sign = `${this.#directory}/${DOOR_ENGINE_FILE}`;
      const text = JSON.stringify(engine);
      // A prune must get through on a full disk.
      if (ifExists(() => Deno.readTextFileSync(sign)) !== text) replaceFile(sign, text);
      // The rename takes the path from a daemon that is handing over, with no moment in which nobody listens.
      const temporary = path.replace(/\.sock$/, ".new");
      ifExists(() => Deno.removeSync(temporary));
      const listener = Deno.listen({ transport: "unix", path: temporary });
      Deno.chmodSync(temporary, 0o600);
      Deno.renameSync(temporary, path);
      if (exists(`${path}.d`)) this.share(path);
      return listener;
    } catch (error) {
      throw new BosnError(
        "door.failed",
        `Cannot open the door at ${path}: ${messageOf(error)}`,
        `Check ${this.#directory}, or choose a short path with --state-dir.`,
      );
    }
  }
}
