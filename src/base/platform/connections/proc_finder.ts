// Finds a connection's process on Linux: the socket's inode in /proc/net/tcp, then that inode among open files.
import { setImmediate } from "node:timers/promises";
import { attempt } from "../../errors.ts";
import { canonicalAddress, isIpv6, type TcpEnd } from "../ip_address.ts";
import type { FoundProcess, ProcessFinder } from "./finder.ts";

const RECENT_CALLERS_KEPT = 32;
/** The kernel's table changes while it is read, so a reading can miss a row. */
const TABLE_READINGS = 3;
/** Open connections get a turn after this many processes have been searched. */
const PROCESSES_PER_TURN = 16;
const CLOSED_INODE = 0;

/** The table has an address as 32-bit words in hex, each with its lowest byte first. */
function addressIn(hex: string): string {
  const bytes = hex.match(/.{8}/g)?.flatMap((word) => [...Uint8Array.fromHex(word).reverse()]) ?? [];
  if (bytes.length === 4) return bytes.join(".");
  return canonicalAddress(Uint8Array.from(bytes).toHex().replace(/(.{4})(?!$)/g, "$1:"));
}

/** Returns the client's socket from the text of /proc/net/tcp or tcp6. */
export function socketIn(table: string, client: TcpEnd, server: TcpEnd): { uid: number; inode: number } | undefined {
  const hex = ({ port }: TcpEnd): string => port.toString(16).toUpperCase().padStart(4, "0");
  const rows = new RegExp(
    `: (\\w+):${hex(client)} (\\w+):${hex(server)} \\w+ \\S+ \\S+ \\w+ +(\\d+) +\\S+ (\\d+)`,
    "g",
  );
  for (const [, from = "", to = "", uid, inode] of table.matchAll(rows)) {
    if (addressIn(from) === client.address && addressIn(to) === server.address) {
      return { uid: Number(uid), inode: Number(inode) };
    }
  }
}

export class ProcFinder implements ProcessFinder {
  /** A process that has connected once is likely to connect again. The latest comes first. */
  #recentCallers: number[] = [];

  constructor(private readonly ownUid: number | null, private readonly root: string = "/proc") {}

  async ownerOf(client: TcpEnd, server: TcpEnd): Promise<number | "hidden" | "closed"> {
    const socket = await this.#findSocket(client, server);
    // A socket that this machine does not list is in a virtual machine or another network namespace.
    if (!socket) return "hidden";
    if (socket.inode === CLOSED_INODE) return "closed";
    if (this.ownUid !== 0 && socket.uid !== this.ownUid) return "hidden";
    let searched = 0;
    for (const pid of this.#likeliestFirst()) {
      if (this.#holds(pid, `socket:[${socket.inode}]`)) {
        this.#recentCallers = [...new Set([pid, ...this.#recentCallers])].slice(0, RECENT_CALLERS_KEPT);
        return pid;
      }
      if (++searched % PROCESSES_PER_TURN === 0) await setImmediate();
    }
    return (await this.#findSocket(client, server))?.inode ? "hidden" : "closed";
  }

  describe(pid: number): Promise<FoundProcess | undefined> {
    return Promise.resolve(attempt(() => {
      // The name is in brackets, and may itself hold brackets and spaces.
      const [, name = "", parent] = /\((.*)\) \S (\d+)/s.exec(Deno.readTextFileSync(`${this.root}/${pid}/stat`)) ?? [];
      const directory = Deno.readLinkSync(`${this.root}/${pid}/cwd`);
      const containerId = this.#containerOf(pid);
      const isElsewhere = containerId !== this.#containerOf("self");
      const startedIn = attempt(() =>
        /(?:^|\0)PWD=(\/[^\0]*)/.exec(Deno.readTextFileSync(`${this.root}/${pid}/environ`))?.[1]
      );
      return {
        name,
        parentPid: Number(parent),
        directory,
        startedIn,
        containerId: isElsewhere ? containerId : undefined,
      };
    }));
  }

  async #findSocket(client: TcpEnd, server: TcpEnd): Promise<ReturnType<typeof socketIn>> {
    // An IPv6 socket may have an IPv4 connection, as Java's do.
    const tables = isIpv6(client.address) ? ["tcp6"] : ["tcp", "tcp6"];
    for (let reading = 0; reading < TABLE_READINGS; reading++) {
      for (const name of tables) {
        const socket = socketIn(await Deno.readTextFile(`${this.root}/net/${name}`).catch(() => ""), client, server);
        if (socket) return socket;
      }
    }
  }

  /** Recent callers, and then every process from the youngest to the oldest. PIDs wrap around. */
  *#likeliestFirst(): Generator<number> {
    const recent = this.#recentCallers;
    yield* recent;
    const pids = [...Deno.readDirSync(this.root)].map(({ name }) => Number(name))
      .filter((pid) => pid > 0 && !recent.includes(pid)).sort((a, b) => b - a);
    const latest = Number(attempt(() => Deno.readTextFileSync(`${this.root}/loadavg`).split(" ").at(-1)) ?? Infinity);
    yield* pids.filter((pid) => pid <= latest);
    yield* pids.filter((pid) => pid > latest);
  }

  #holds(pid: number, socket: string): boolean {
    const files = `${this.root}/${pid}/fd`;
    const descriptors = attempt(() => [...Deno.readDirSync(files)]) ?? [];
    return descriptors.reverse().some(({ name }) => attempt(() => Deno.readLinkSync(`${files}/${name}`)) === socket);
  }

  #containerOf(pid: number | "self"): string | undefined {
    return attempt(() => Deno.readTextFileSync(`${this.root}/${pid}/cgroup`))?.match(/\b[0-9a-f]{64}\b/g)?.at(-1);
  }
}
