import { existsSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { MINUTE } from "../src/base/clock.ts";
import { randomHex } from "../src/base/text.ts";
import type { ObjectKind } from "../src/model/resource.ts";
import { currentHost } from "../src/base/platform/host.ts";
import { type StatePaths, statePaths } from "../src/base/platform/state_paths.ts";
import { readEndpoint } from "../src/daemon/protocol/endpoint.ts";
import { type DevEngine, obtainEngine, type RunOptions, type RunResult } from "./engine/mod.ts";
import { run } from "./engine/run.ts";
import { type ScratchDirectory, scratchDirectory } from "./engine/scratch_directory.ts";

export const CHECKOUT = join(dirname(fileURLToPath(import.meta.url)), "..");
export const BOSN = resolve(Deno.env.get("TEST_BOSN") || join(CHECKOUT, "bin/bosn"));

/** How full this machine's disk happens to be must not change the outcome. */
export const IGNORE_FREE_SPACE = "free_space_floor = 0\nfree_space_reserve = 0\n";

type OwnedKind = Exclude<ObjectKind, "network">;

const REMOVE_COMMANDS: readonly (readonly [OwnedKind, readonly string[]])[] = [
  ["container", ["rm", "--force", "--volumes"]],
  ["volume", ["volume", "rm"]],
  ["image", ["rmi"]],
];

/** bosn with a state directory and policy of its own, on an engine that may be someone else's. It leaves nothing. */
export class Trial implements AsyncDisposable {
  /** Keeps machine volumes apart from any that the engine already has. */
  readonly family: string = `trial-${randomHex(4)}`;
  readonly root: string;
  /** To be added to this process's environment. */
  readonly env: Readonly<Record<string, string>>;
  readonly #scratch: ScratchDirectory;
  readonly #paths: StatePaths;
  #obtained: DevEngine | undefined;

  private constructor(readonly engine: DevEngine, scratch: ScratchDirectory) {
    this.#scratch = scratch;
    this.root = scratch.path;
    this.#paths = statePaths(currentHost(), join(this.root, "state"));
    const inherited = Object.keys(Deno.env.toObject()).filter((name) => /^(BOSN|DOCKER)_/.test(name));
    const client = engine.clientVariables(join(this.root, "docker"));
    this.env = {
      ...Object.fromEntries(inherited.map((name) => [name, ""])),
      ...client,
      // Under npx this may be the only Deno there is.
      PATH: `${dirname(Deno.execPath())}${delimiter}${client.PATH}`,
      BOSN_STATE_DIR: this.#paths.root,
      BOSN_SHIM_DIR: join(this.root, "shims"),
      BOSN_CONFIG: join(this.root, "policy.toml"),
    };
  }

  static async start(engine: DevEngine, policy: string = IGNORE_FREE_SPACE): Promise<Trial> {
    const trial = new Trial(engine, await scratchDirectory());
    trial.write(".", { "policy.toml": policy });
    return trial;
  }

  /** On the running engine, or else on a private one that ends with the trial. */
  static async onAnyEngine(): Promise<Trial> {
    await using onFailure = new AsyncDisposableStack();
    const engine = onFailure.use(await obtainEngine());
    const trial = await Trial.start(engine);
    trial.#obtained = engine;
    onFailure.move();
    return trial;
  }

  /** Writes files in a directory below the root, and returns that directory's path. */
  write(directory: string, files: Readonly<Record<string, string>>): string {
    for (const [name, text] of Object.entries(files)) {
      const path = join(this.root, directory, name);
      Deno.mkdirSync(dirname(path), { recursive: true });
      Deno.writeTextFileSync(path, text);
    }
    return join(this.root, directory);
  }

  run(program: string, args: readonly string[], options: RunOptions = {}): Promise<RunResult> {
    return run(program, args, { cwd: this.root, ...options, env: { ...this.env, ...options.env } });
  }

  bosn(args: readonly string[], options?: RunOptions): Promise<RunResult> {
    return this.run(BOSN, args, options);
  }

  get registryId(): string {
    return Deno.readTextFileSync(this.#paths.registryId).trim();
  }

  get daemonPid(): number {
    const endpoint = readEndpoint(this.#paths);
    if (!endpoint) throw new Error(`No daemon is serving ${this.#paths.root}`);
    return endpoint.pid;
  }

  async stopDaemon(): Promise<void> {
    await this.bosn(["__daemon", "--stop"]);
  }

  /** The ids of what the engine holds under this registry's label. A volume's id is its name. */
  async owned(kind: OwnedKind): Promise<string[]> {
    const filter = `--filter=label=com.zackees.bosn.registry=${this.registryId}`;
    const all = kind === "container" ? ["--all"] : [];
    const { stdout } = await this.engine.docker([kind, "ls", "--quiet", ...all, filter]);
    return [...new Set(stdout.split("\n").filter(Boolean))];
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await using _scratch = this.#scratch;
    await using release = new AsyncDisposableStack();
    release.use(this.#obtained);
    if (!existsSync(this.#paths.registryId)) return;
    // A private engine takes everything with it.
    if ("dataRoot" in this.engine) return await this.stopDaemon();
    // The base image goes first: while it exists, bosn leaves the cache record that stands for its layer.
    await release.disposeAsync();
    // Only bosn knows which build cache is its own.
    await this.bosn(["gc", "--apply", "--free=1TiB"], { check: false, timeoutMs: 3 * MINUTE });
    await this.stopDaemon();
    for (const [kind, command] of REMOVE_COMMANDS) {
      const ids = await this.owned(kind);
      if (ids.length > 0) await this.engine.docker([...command, ...ids]);
    }
  }
}
