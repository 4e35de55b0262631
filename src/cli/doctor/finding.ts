// What each of `doctor`'s checks returns.
import type { Code } from "../../base/errors.ts";
import { shellWord } from "../../base/text.ts";
import { defaultStateDirectory } from "../../base/platform/state_paths.ts";
import type { Call } from "../call.ts";

export interface Finding {
  readonly check: string;
  readonly level: "ok" | "warn" | "fail";
  readonly detail: string;
  readonly code?: Code;
  readonly next?: string;
  /** Shell lines that fix it, in order. */
  readonly commands?: readonly string[];
  /** Added to the JSON report. */
  readonly fields?: object;
}

export function finding(check: string, level: Finding["level"], detail: string, ...commands: string[]): Finding {
  return { check, level, detail, commands };
}

/** A command line that reaches the same state directory as this call. */
export function bosnCommand({ host, paths }: Call, ...args: string[]): string {
  const state = paths.root === defaultStateDirectory(host) ? [] : ["--state-dir", paths.root];
  return ["bosn", ...state, ...args].map(shellWord).join(" ");
}
