import { failureOf } from "../../base/errors.ts";
import { pathLine } from "../integrations/shims/shim_text.ts";
import { inspectShims, type Shims } from "../integrations/shims/shims.ts";
import type { Call } from "../call.ts";
import { type Finding, finding } from "./finding.ts";

/** Shims are optional, so nothing about them fails `doctor`. */
export function shimsFinding(call: Call): Finding {
  if (call.host.os === "windows") return finding("shims", "ok", "there are none for Windows");
  try {
    return judgeShims(inspectShims(call));
  } catch (error) {
    return finding("shims", "warn", failureOf(error).message);
  }
}

export function judgeShims({ directory, shims }: Shims): Finding {
  const foreign = shims.filter(({ state }) => state === "foreign").map(({ path }) => path);
  if (foreign.length > 0) return finding("shims", "warn", `not bosn's, and left alone: ${foreign.join(", ")}`);
  if (shims.every(({ state }) => state === "missing")) {
    return finding("shims", "ok", "not installed; `bosn shims install` sends plain docker through bosn");
  }
  if (shims.some(({ state }) => state !== "installed")) {
    return finding(
      "shims",
      "warn",
      `those in ${directory} are incomplete, or start another bosn`,
      "bosn shims install",
    );
  }
  if (shims.every(({ active }) => active)) {
    return finding("shims", "ok", `installed in ${directory}, and first on PATH`);
  }
  const detail = `installed in ${directory}, but not first on PATH; add this to your shell's profile`;
  return finding("shims", "warn", detail, pathLine(directory));
}
