// Tab must be quick and silent: nothing here asks the daemon or the engine, and a broken file offers nothing.
import { FAMILIES } from "../../store/adopt/legacy.ts";
import { BosnError } from "../../base/errors.ts";
import { loadManifest } from "../../config/manifest/manifest.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { scopeName } from "../../store/scope/scope_name.ts";
import { requireManifest } from "../../store/scope/workspace.ts";
import { Reader } from "../../daemon/views/reader.ts";
import { Call } from "../call.ts";
import type { Candidate, Lookups } from "./candidates.ts";

function ignoringFailure<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof BosnError)) throw error;
  }
}

function scopes(call: Call): Candidate[] {
  using reader = new Reader(call);
  const workspaces = new Map(reader.registry?.sandboxes.all().map(({ key, workspace }) => [key, workspace]));
  return [...workspaces].flatMap(([key, note]) => [{ word: scopeName(key), note }, { word: key, note }]);
}

export function lookupsFor({ verb, word, host }: Call): Lookups {
  // The shell has not yet expanded the line.
  const expanded = (path: string): string => path.replace(/^~(?=\/|$)/, () => homeDirectory(host));
  const callWith = (flags: ReadonlyMap<string, string>): Call =>
    new Call(verb, word, {
      flags: new Map([...flags].map(([name, value]) => [name, [expanded(value)]])),
      positionals: [],
    });
  return {
    manifest(flags) {
      return ignoringFailure(() => {
        const call = callWith(flags);
        return loadManifest(requireManifest(call.cwd, call.value("manifest")));
      });
    },
    values(flag, flags) {
      if (flag === "legacy") return FAMILIES.map(({ name }) => ({ word: name }));
      return flag === "scope" ? ignoringFailure(() => scopes(callWith(flags))) ?? [] : [];
    },
  };
}
