import { BosnError, messageOf } from "../../base/errors.ts";
import { KIB } from "../../base/units.ts";
import { parseDotenv } from "../../config/manifest/dotenv.ts";
import type { Environment } from "../../base/platform/host.ts";
import { readTomlText } from "../../base/platform/toml_file.ts";

const FORMAT = { code: "env_file.invalid", limitBytes: 128 * KIB } as const;

/** A later file wins. */
export function readEnvFiles(paths: readonly string[], caller: Environment): Environment {
  const variables = new Map<string, string>();
  for (const path of paths) {
    const text = readTomlText(path, FORMAT);
    if (text === undefined) {
      throw new BosnError("env_file.invalid", `${path} does not exist.`, "Create it, or list it in `worktree_files`.");
    }
    try {
      if (/[\0\r]/.test(text)) throw new Error("it has a NUL, or lines that end in CR alone");
      for (const [name, value] of parseDotenv(text, (one) => caller[one] ?? variables.get(one))) {
        variables.set(name, value);
      }
    } catch (error) {
      throw new BosnError("env_file.invalid", `${path}: ${messageOf(error)}.`, "Write one NAME=VALUE on each line.");
    }
  }
  return Object.fromEntries(variables);
}
