// Asks the kernel directly. The only program that could tell is PowerShell, which would add a second to each command.
import type { ProcessStatus } from "./process.ts";

const SYMBOLS = {
  OpenProcess: { parameters: ["u32", "i32", "u32"], result: "pointer" },
  GetProcessTimes: { parameters: ["pointer", "buffer", "buffer", "buffer", "buffer"], result: "i32" },
  WaitForSingleObject: { parameters: ["pointer", "u32"], result: "u32" },
  CloseHandle: { parameters: ["pointer"], result: "i32" },
  K32EnumProcesses: { parameters: ["buffer", "u32", "buffer"], result: "i32" },
} as const;

export type Kernel = Deno.DynamicLibrary<typeof SYMBOLS>["symbols"];

const PROCESS_QUERY_LIMITED_INFORMATION = 0x1000;
const SYNCHRONIZE = 0x100000;
const HAS_EXITED = 0;
const MOST_PROCESSES = 64 * 1024;

let library: Deno.DynamicLibrary<typeof SYMBOLS> | undefined;

function systemKernel(): Kernel {
  return (library ??= Deno.dlopen("kernel32.dll", SYMBOLS)).symbols;
}

export function probeOnWindows(pid: number, kernel: Kernel = systemKernel()): ProcessStatus {
  const handle = kernel.OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, 0, pid);
  // A refusal fails in the same way, and the runtime may have overwritten the error code by now.
  if (handle === null) return { state: isUnlisted(pid, kernel) ? "gone" : "unknown" };
  try {
    // A process that has ended can be opened for as long as anyone holds a handle on it.
    if (kernel.WaitForSingleObject(handle, 0) === HAS_EXITED) return { state: "gone" };
    const created = new BigUint64Array(1);
    const unwanted = new BigUint64Array(1);
    // In UTC, so that a change of time zone does not make it another process.
    const known = kernel.GetProcessTimes(handle, created, unwanted, unwanted, unwanted) !== 0;
    return known ? { state: "running", startedAt: String(created[0]) } : { state: "unknown" };
  } finally {
    kernel.CloseHandle(handle);
  }
}

function isUnlisted(pid: number, kernel: Kernel): boolean {
  const pids = new Uint32Array(MOST_PROCESSES);
  const usedBytes = new Uint32Array(1);
  // A list that fills the buffer may have been cut short.
  const whole = kernel.K32EnumProcesses(pids, pids.byteLength, usedBytes) !== 0 && usedBytes[0] !== pids.byteLength;
  return whole && !pids.includes(pid);
}
