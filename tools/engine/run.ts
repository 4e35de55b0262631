import { MINUTE } from "../../src/base/clock.ts";
import { decode, encode, shellWord } from "../../src/base/text.ts";
import { formatDuration } from "../../src/base/units.ts";

export interface RunOptions {
  readonly stdin?: string | Uint8Array;
  readonly cwd?: string;
  /** Added to this process's environment. */
  readonly env?: Readonly<Record<string, string>>;
  /** Two minutes by default. Running out of time throws, whatever `check` says. */
  readonly timeoutMs?: number;
  /** True by default: a non-zero exit throws. */
  readonly check?: boolean;
}

export interface RunResult {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

/** Runs a program to its end, within a time limit. */
export async function run(program: string, args: readonly string[], options: RunOptions = {}): Promise<RunResult> {
  const { stdin, cwd, env, timeoutMs = 2 * MINUTE, check = true } = options;
  const child = new Deno.Command(program, {
    args: [...args],
    cwd,
    env,
    stdin: stdin === undefined ? "null" : "piped",
    stdout: "piped",
    stderr: "piped",
  }).spawn();
  const overdue = new AbortController();
  const timer = setTimeout(() => {
    overdue.abort();
    signalIfAlive(child, "SIGKILL");
  }, timeoutMs);
  const [{ code }, stdout, stderr] = await Promise.all([
    child.status,
    collect(child.stdout, overdue.signal),
    collect(child.stderr, overdue.signal),
    stdin === undefined ? undefined : feed(child.stdin, stdin),
  ]).finally(() => clearTimeout(timer));

  const command = [program, ...args].map(shellWord).join(" ");
  if (overdue.signal.aborted) throw new Error(`${command} took over ${formatDuration(timeoutMs)}\n${stdout}${stderr}`);
  if (check && code !== 0) throw new Error(`${command} exited with ${code}\n${stdout}${stderr}`);
  return { code, stdout, stderr };
}

export function signalIfAlive(child: Deno.ChildProcess, signal: Deno.Signal): void {
  try {
    child.kill(signal);
  } catch {
    // It has already ended.
  }
}

/** Every executable of that name, in PATH order. The sbin directories are searched even if PATH omits them. */
export function findPrograms(name: string): string[] {
  return searchPath().split(":").map((directory) => `${directory}/${name}`).filter(isExecutable);
}

export function searchPath(): string {
  const directories = [...(Deno.env.get("PATH") ?? "").split(":"), "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
  return [...new Set(directories.filter(Boolean))].join(":");
}

function isExecutable(path: string): boolean {
  try {
    const { isFile, mode } = Deno.statSync(path);
    return isFile && ((mode ?? 0) & 0o111) !== 0;
  } catch {
    return false;
  }
}

/** Gives up at `stop`, because a grandchild can hold the pipe open after the child is killed. */
async function collect(stream: ReadableStream<Uint8Array>, stop: AbortSignal): Promise<string> {
  const reader = stream.getReader();
  stop.addEventListener("abort", () => reader.cancel().catch(() => {}));
  const parts: Uint8Array<ArrayBuffer>[] = [];
  for (let next = await reader.read(); !next.done; next = await reader.read()) parts.push(next.value.slice());
  return decode(await new Blob(parts).bytes());
}

async function feed(stream: WritableStream<Uint8Array>, input: string | Uint8Array): Promise<void> {
  const writer = stream.getWriter();
  try {
    await writer.write(typeof input === "string" ? encode(input) : input);
    await writer.close();
  } catch {
    // The program ended without reading everything; its exit status says whether that is a failure.
  }
}
