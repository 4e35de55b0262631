// Finds a connection's process with `lsof`, for macOS.
import { SECOND } from "../../clock.ts";
import { canonicalAddress, type TcpEnd } from "../ip_address.ts";
import { decode } from "../../text.ts";
import type { FoundProcess, ProcessFinder } from "./finder.ts";

const ANSWERS_WITHIN_MS = 5 * SECOND;

/** In the C locale, lsof writes each byte that is not printable ASCII as `\xNN`. */
function unescaped(text: string): string {
  return text.replace(/(\\x[0-9a-f]{2})+/g, (bytes) => decode(Uint8Array.fromHex(bytes.replaceAll("\\x", ""))));
}

function isEnd(text: string | undefined, { address, port }: TcpEnd): boolean {
  const [, host = "", number] = /^\[?(.*?)\]?:(\d+)$/.exec(text ?? "") ?? [];
  return Number(number) === port && canonicalAddress(host) === address;
}

export class LsofFinder implements ProcessFinder {
  constructor(private readonly program: string = "/usr/sbin/lsof") {}

  async ownerOf(client: TcpEnd, server: TcpEnd): Promise<number | "hidden" | "closed"> {
    let pid: number | undefined;
    for (const { field, value } of await this.#ask(`-iTCP:${client.port}`, "-Fpn")) {
      if (field === "p") pid = Number(value);
      const [from, to] = field === "n" ? value.split("->") : [];
      if (pid !== undefined && isEnd(from, client) && isEnd(to, server)) return pid;
    }
    // lsof leaves out other users' sockets, so one that has closed looks the same.
    return "hidden";
  }

  async describe(pid: number): Promise<FoundProcess | undefined> {
    const lines = await this.#ask("+c0", "-a", "-p", String(pid), "-d", "cwd", "-FcRn");
    const [name, parent, directory] = ["c", "R", "n"].map((one) => lines.find(({ field }) => field === one)?.value);
    if (name === undefined || directory === undefined) return undefined;
    return { name, parentPid: Number(parent), directory: unescaped(directory) };
  }

  /** Each line of the answer is a letter that names a field, and then its value. */
  async #ask(...args: string[]): Promise<{ field: string; value: string }[]> {
    const options = { env: { LC_ALL: "C" }, stderr: "null", signal: AbortSignal.timeout(ANSWERS_WITHIN_MS) } as const;
    const { stdout } = await new Deno.Command(this.program, { args: ["-nPw", ...args], ...options }).output();
    return decode(stdout).split("\n").map((line) => ({ field: line.slice(0, 1), value: line.slice(1) }));
  }
}
