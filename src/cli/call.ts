// The context that every verb gets: its arguments, its directory and the state directory.
import { BosnError } from "../base/errors.ts";
import { absolute, currentHost, type Host } from "../base/platform/host.ts";
import { pidNamespace } from "../base/platform/process.ts";
import { defaultStateDirectory, type StatePaths, statePaths } from "../base/platform/state_paths.ts";
import { overridesOf } from "../config/policy/policy_keys.ts";
import type { Caller } from "../daemon/protocol/requests.ts";
import type { Selector } from "../sandbox/target.ts";
import { type Arguments, usageError } from "./arguments.ts";
import { jsonLine, textLines, writeTo } from "./output.ts";
import type { Verb } from "./verb_table.ts";

/** Stores `--engine` in BOSN_ENGINE, so that it reaches the daemon and the programs that we start. */
function withEngine(host: Host, engine: string | undefined): Host {
  if (engine === undefined) return host;
  if (engine !== "docker" && engine !== "podman") {
    throw usageError(`--engine ${engine} is not supported; use docker or podman.`);
  }
  return { ...host, env: { ...host.env, BOSN_ENGINE: engine } };
}

/** One invocation of a verb: its arguments, and where and by whom it was made. */
export class Call {
  readonly host: Host;
  readonly positionals: readonly string[];
  readonly #flags: Arguments["flags"];

  /** `word` is the verb or task as it was typed. */
  constructor(readonly verb: Verb, readonly word: string, { flags, positionals }: Arguments) {
    this.host = withEngine(currentHost(), flags.get("engine")?.at(-1));
    this.#flags = flags;
    this.positionals = positionals;
  }

  has(flag: string): boolean {
    return this.#flags.has(flag);
  }

  /** The last one given. */
  value(flag: string): string | undefined {
    return this.#flags.get(flag)?.at(-1);
  }

  values(flag: string): readonly string[] {
    return this.#flags.get(flag) ?? [];
  }

  /** Throws if the directory was deleted. Verbs that need no workspace avoid this, so they still work there. */
  get cwd(): string {
    try {
      // Windows alone reports it as it was typed: through junctions, substituted drives and short names.
      return this.host.os === "windows" ? Deno.realPathSync(".") : Deno.cwd();
    } catch {
      throw new BosnError("cwd.missing", "The current directory no longer exists.", "Change to one that does.");
    }
  }

  absolute(path: string): string {
    return absolute(this.host, "", path) === path ? path : absolute(this.host, this.cwd, path);
  }

  get paths(): StatePaths {
    const chosen = this.value("state-dir") || this.host.env.BOSN_STATE_DIR;
    return statePaths(this.host, this.absolute(chosen || defaultStateDirectory(this.host)));
  }

  get overrides(): Caller["overrides"] {
    return overridesOf(this.host.env, (flag) => this.value(flag));
  }

  get caller(): Caller {
    return this.callerIn(this.cwd);
  }

  /** As if the call had been made in that directory. */
  callerIn(cwd: string): Caller {
    return {
      pid: Deno.pid,
      pidNamespace: pidNamespace(),
      cwd,
      manifest: this.value("manifest"),
      host: this.host,
      overrides: this.overrides,
    };
  }

  get selector(): Selector {
    const [stack, image, scope, session, agent] = ["stack", "image", "scope", "session", "agent"].map((flag) =>
      this.value(flag)
    );
    if (image !== undefined && (stack ?? scope) !== undefined) {
      throw usageError("--image stands in for the manifest, so it cannot go with --stack or --scope.", this.verb);
    }
    return { stack, image, scope, session, agent, inside: this.has("inside") };
  }

  /** The part of a request that says which sandbox is meant. */
  get target(): { caller: Caller; selector: Selector } {
    return { caller: this.caller, selector: this.selector };
  }

  /** The variables given with `--env`. A name alone passes on the caller's value, if the caller has one. */
  get variables(): Record<string, string> {
    return Object.fromEntries(
      this.values("env").flatMap((given) => {
        const [, name, value = this.host.env[name ?? ""]] = /^([^=]+)(?:=(.*))?$/s.exec(given) ?? [];
        if (name === undefined) throw usageError("--env needs NAME or NAME=VALUE.", this.verb);
        return value === undefined ? [] : [[name, value]];
      }),
    );
  }

  /** A whole number from 1 to `most`. */
  count(flag: string, usual: number, most: number): number {
    const text = this.value(flag) ?? String(usual);
    if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= most) return Number(text);
    throw usageError(`--${flag} needs a whole number from 1 to ${most}, not "${text}".`, this.verb);
  }

  /** Prints the verb's result in the form that was asked for, and returns the exit status for success. */
  report(fields: object, text: () => string): number {
    writeTo(Deno.stdout, this.has("json") ? jsonLine({ ok: true, ...fields }) : textLines(text()));
    return 0;
  }
}
