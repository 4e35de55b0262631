// What the daemon costs while idle, and whether relaying to a slow reader makes it or the CLI grow. Reads /proc.
import { MINUTE, SECOND, systemClock } from "../src/base/clock.ts";
import { encode } from "../src/base/text.ts";
import { formatBytes, GIB, MIB } from "../src/base/units.ts";
import { signalIfAlive } from "../tools/engine/run.ts";
import { BOSN, Trial } from "../tools/trial.ts";
import { NO_OP, projectFiles } from "./support/arena.ts";
import { GROWTH_GOAL, memoryOf, resetPeak } from "./support/process_memory.ts";
import { type Cells, engineVersion, progress, table, verdict } from "./support/report.ts";

const WARM_COMMANDS = 10;
const SETTLE_MS = 5 * SECOND;
const IDLE_MS = 15 * SECOND;
const IDLE_BYTES_GOAL = 100e6;
const IDLE_CPU_GOAL = 0.01;
/** /proc counts CPU time in hundredths of a second. */
const TICK_MS = 10;
const READER_BYTES_PER_MS = 64 * MIB / SECOND;
const READER_STALL_MS = 3 * SECOND;

/** User and system time, with that of the children it has waited for. */
function cpuMs(pid: number): number {
  const afterName = Deno.readTextFileSync(`/proc/${pid}/stat`).replace(/^.*\) /, "").split(" ");
  return afterName.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks) * TICK_MS, 0);
}

async function idleRows(pid: number): Promise<Cells[]> {
  await systemClock.sleep(SETTLE_MS);
  const cpuBefore = cpuMs(pid);
  await systemClock.sleep(IDLE_MS);
  const [share, bytes] = [(cpuMs(pid) - cpuBefore) / IDLE_MS, memoryOf(pid, "VmRSS")];
  return [
    [
      "idle daemon, resident",
      formatBytes(bytes),
      `under ${formatBytes(IDLE_BYTES_GOAL)}`,
      verdict(bytes < IDLE_BYTES_GOAL),
    ],
    ["idle daemon, share of a core", `${(share * 100).toFixed(2)} %`, "under 1 %", verdict(share < IDLE_CPU_GOAL)],
  ];
}

async function readSlowly(reader: ReadableStreamDefaultReader<Uint8Array>, bytes: number): Promise<void> {
  await systemClock.sleep(READER_STALL_MS);
  const started = performance.now();
  for (let read = 0; read < bytes;) {
    const { value } = await reader.read();
    if (!value) throw new Error(`The output ended after ${read} of ${bytes} bytes`);
    read += value.length;
    const aheadMs = read / READER_BYTES_PER_MS - (performance.now() - started);
    if (aheadMs > TICK_MS) await systemClock.sleep(aheadMs);
  }
}

async function relayRows(trial: Trial, cwd: string): Promise<Cells[]> {
  // The command waits on stdin before and after, so that the CLI is there to be measured at both ends.
  const script = `echo; read _; dd if=/dev/zero bs=${MIB} count=${GIB / MIB} 2>/dev/null; cat`;
  const args = ["run", "--", "sh", "-c", script];
  await using cli = new Deno.Command(BOSN, { args, cwd, env: trial.env, stdin: "piped", stdout: "piped" }).spawn();
  const limit = setTimeout(() => signalIfAlive(cli, "SIGKILL"), 3 * MINUTE);
  using _limit = { [Symbol.dispose]: (): void => clearTimeout(limit) };
  const [reader, writer] = [cli.stdout.getReader(), cli.stdin.getWriter()];
  await reader.read();
  const processes = Object.entries({ daemon: trial.daemonPid, CLI: cli.pid })
    .map(([name, pid]) => ({ name, pid, before: resetPeak(pid) }));
  await writer.write(encode("\n"));
  await readSlowly(reader, GIB);
  const rows = processes.map(({ name, pid, before }): Cells => {
    const peak = memoryOf(pid, "VmHWM");
    return [
      `${name}, before and at its peak in the relay`,
      `${formatBytes(before)}, ${formatBytes(peak)}`,
      `grows under ${formatBytes(GROWTH_GOAL)}`,
      verdict(peak - before < GROWTH_GOAL),
    ];
  });
  await writer.close();
  await cli.status;
  return rows;
}

export async function memoryBenchmark(): Promise<string> {
  if (Deno.build.os !== "linux") return "memory: skipped, since it reads Linux's /proc";
  await using trial = await Trial.onAnyEngine();
  const cwd = trial.write("project", projectFiles(trial, "version"));
  for (let runs = 0; runs <= WARM_COMMANDS; runs++) await trial.bosn(NO_OP.slice(1), { cwd });
  progress("the idle daemon");
  const idle = await idleRows(trial.daemonPid);
  progress("1 GiB to a slow reader");
  const relay = await relayRows(trial, cwd);
  return `memory (${await engineVersion(trial.engine)})\n${table([["", "measured", "goal"], ...idle, ...relay])}`;
}
