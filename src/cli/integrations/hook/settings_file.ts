import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { BosnError, messageOf } from "../../../base/errors.ts";
import { randomHex } from "../../../base/text.ts";
import { ifExists } from "../../../base/platform/files.ts";
import { realPath } from "../../../store/scope/workspace.ts";
import { patchJson } from "./json_patch.ts";
import { isSettings, type Settings } from "./settings.ts";

const MOST_LINKS = 40;

/** Returns whether anything changed. */
export function editSettings(path: string, edit: (settings: Settings) => Settings): boolean {
  try {
    const file = followLinks(path);
    // Unlike `decode`, this keeps a byte-order mark.
    const whole = ifExists(() => readFileSync(file, "utf8")) ?? "";
    const [, lead = "", text = ""] = /^(\uFEFF?\s*)(.*)$/s.exec(whole) ?? [];
    const before = parseSettings(path, text);
    const after = edit(before);
    if (JSON.stringify(after) === JSON.stringify(before)) return false;
    replaceKeepingMode(file, lead + patchJson(text || "{}\n", before, after));
    return true;
  } catch (error) {
    if (error instanceof BosnError) throw error;
    const next = "Check its permissions, or name another file with --settings.";
    throw new BosnError("hook.settings_invalid", `Cannot change ${path}: ${messageOf(error)}`, next, error);
  }
}

/** Dotfile managers link the file, sometimes to one that does not exist yet. */
function followLinks(path: string): string {
  for (let current = path, followed = 0; followed < MOST_LINKS; followed++) {
    if (!ifExists(() => Deno.lstatSync(current))?.isSymlink) return current;
    current = resolve(realPath(dirname(current)), Deno.readLinkSync(current));
  }
  throw new Error("its links form a loop");
}

function parseSettings(path: string, text: string): Settings {
  const refusal = (problem: string): BosnError =>
    new BosnError("hook.settings_invalid", `${path} ${problem}, so it was left alone.`, "Fix it, and try again.");
  let value: unknown;
  try {
    value = JSON.parse(text.trim() || "{}");
  } catch {
    // The parser's message quotes the file, which may hold secrets.
    throw refusal("is not valid JSON");
  }
  if (isSettings(value)) return value;
  throw refusal('is not an object whose "hooks" has a list for each event');
}

function replaceKeepingMode(file: string, text: string): void {
  const old = ifExists(() => Deno.statSync(file));
  Deno.mkdirSync(dirname(file), { recursive: true });
  const temporary = `${file}.${randomHex(4)}`;
  try {
    Deno.writeTextFileSync(temporary, text, { createNew: true, mode: 0o600 });
    if (old && Deno.build.os !== "windows") {
      if (Deno.uid() === 0) Deno.chownSync(temporary, old.uid, old.gid);
      Deno.chmodSync(temporary, (old.mode ?? 0o600) & 0o7777);
    }
    Deno.renameSync(temporary, file);
  } finally {
    ifExists(() => Deno.removeSync(temporary));
  }
}
