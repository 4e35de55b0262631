import { decode } from "../base/text.ts";
import { ifExists } from "./files.ts";
import type { Host } from "./host.ts";

/** A PID is reused; a PID with its start time is not. */
export interface ProcessIdentity {
  readonly pid: number;
  /** Opaque, and null if it could not be read. */
  readonly startedAt: string | null;
}

export type Sighting =
  | { readonly state: "running"; readonly startedAt: string }
  | { readonly state: "gone" | "unknown" };

export type ProcessProbe = (pid: number) => Promise<Sighting>;

/** The fields of /proc/PID/stat after the name, which may itself hold spaces and brackets. */
function statFields(pid: number | "self"): string[] | undefined {
  const text = ifExists(() => Deno.readTextFileSync(`/proc/${pid}/stat`));
  return text?.slice(text.lastIndexOf(")") + 2).split(" ");
}

async function askProgram(program: string, args: string[]): Promise<Sighting> {
  const { stdout, stderr } = await new Deno.Command(program, {
    args,
    env: { LC_ALL: "C", TZ: "UTC" },
    signal: AbortSignal.timeout(10_000),
  }).output().then((output) => output.signal ? Promise.reject(new Error("timed out")) : output);
  const startedAt = decode(stdout).trim();
  if (startedAt) return { state: "running", startedAt };
  return { state: stderr.length === 0 ? "gone" : "unknown" };
}

export function processProbe({ os }: Pick<Host, "os">): ProcessProbe {
  return async (pid) => {
    try {
      if (os === "darwin") return await askProgram("ps", ["-o", "lstart=", "-p", String(pid)]);
      if (os === "windows") {
        const query = `(Get-CimInstance Win32_Process -Filter "ProcessId=${pid}").CreationDate.Ticks`;
        return await askProgram("powershell", ["-NoProfile", "-NonInteractive", "-Command", query]);
      }
      const fields = statFields(pid);
      if (!fields || fields[0] === "Z") return { state: "gone" };
      return fields[19] ? { state: "running", startedAt: fields[19] } : { state: "unknown" };
    } catch {
      return { state: "unknown" };
    }
  };
}

/** True only on evidence: a probe that cannot answer leaves the process presumed alive. */
export function hasEnded(process: ProcessIdentity, sighting: Sighting): boolean {
  if (sighting.state !== "running") return sighting.state === "gone";
  return process.startedAt !== null && process.startedAt !== sighting.startedAt;
}

/** A background job that reads its terminal is suspended, so it must leave the terminal alone. */
export function isBackgroundJob({ os }: Pick<Host, "os">): boolean {
  const fields = os === "linux" ? statFields("self") : undefined;
  return fields !== undefined && fields[5] !== "-1" && fields[2] !== fields[5];
}
