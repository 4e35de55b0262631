// Reads /proc, so Linux only.
import { KIB, MIB } from "../../src/base/units.ts";

/** "Flat": room for buffers and a heap that has not been collected yet, and a small part of what passes through. */
export const GROWTH_GOAL = 32 * MIB;

export function memoryOf(pid: number, field: "VmRSS" | "VmHWM"): number {
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(Deno.readTextFileSync(`/proc/${pid}/status`))?.[1]) * KIB;
}

/** Starts the kernel's high-water mark afresh, and returns it. */
export function resetPeak(pid: number): number {
  Deno.writeTextFileSync(`/proc/${pid}/clear_refs`, "5");
  return memoryOf(pid, "VmHWM");
}
