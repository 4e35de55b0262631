// A workspace, a state directory and a policy file of a test's own, driven through the real CLI.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { encode, randomHex } from "../../src/base/text.ts";
import { EngineApi } from "../../src/engine/api.ts";
import { engineCandidates } from "../../src/engine/discovery.ts";
import { currentHost } from "../../src/base/platform/host.ts";
import type { PausePoint } from "../../src/base/platform/pause_points.ts";
import { statePaths } from "../../src/base/platform/state_paths.ts";
import { Registry } from "../../src/store/registry/registry.ts";
import { waitFor } from "../../tools/engine/wait_for.ts";
import { isRouterRunning } from "../../src/door/router/presence.ts";
import { type DevEngine, type PrivateEngine, sharedEngine } from "./engine.ts";
import { Running } from "./running.ts";

export { waitFor };
export const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url)).replace(/\/$/, "");
export const BOSN = resolve(Deno.env.get("TEST_BOSN") || `${CHECKOUT}/bin/bosn`);
/** A compiled bosn can be copied elsewhere, and a launcher script cannot. */
export const IS_COMPILED = Deno.statSync(BOSN).size > 10_000_000;
export const LABEL = "com.zackees.bosn";

export interface CallOptions {
  /** Relative to the workspace. */
  cwd?: string;
  env?: Record<string, string>;
  stdin?: string | Uint8Array;
  /** Runs this program in place of bosn. */
  program?: string;
}

export type Kind = "container" | "volume" | "image";

/** A stack from a Dockerfile, with a volume in each scope and the workspace at /repo. */
export const FULL_STACK = {
  "bosn.toml": `
[stack.app]
dockerfile = "Dockerfile"
family = "$FAMILY"
volumes.out = { scope = "spec" }
volumes.cache = { scope = "stack" }
volumes.shared = { scope = "machine" }
mounts.repo = { source = ".", destination = "/repo" }
`,
  "Dockerfile": "FROM $BASE\nCOPY version /version\n",
  "version": "one\n",
};

/** No build, and the workspace at /workspace. */
export const PLAIN_STACK = { "bosn.toml": 'image = "$BASE"\n' };

export class Project implements AsyncDisposable {
  /** Tests share an engine, and this keeps their machine volumes and image tags apart. */
  readonly family = `f${randomHex(4)}`;
  readonly workspace: string;
  readonly state: string;
  readonly env: Record<string, string>;
  readonly #children: Running[] = [];
  #wrap = (argv: string[]) => argv;

  private constructor(readonly root: string, readonly engine: DevEngine, name: string) {
    this.workspace = join(root, name);
    this.state = join(root, "state");
    const inherited = Object.entries(Deno.env.toObject()).filter(([key]) =>
      !/^(BOSN|DOCKER|CONTAINER|CLAUDE|CODEX|GIT)_/.test(key)
    );
    this.env = {
      ...Object.fromEntries(inherited),
      ...engine.clientVariables(join(root, "docker")),
      // A test that gives bosn another home still finds its libraries.
      DENO_DIR: Deno.env.get("DENO_DIR") ??
        `${Deno.env.get("XDG_CACHE_HOME") ?? `${Deno.env.get("HOME")}/.cache`}/deno`,
      BOSN_STATE_DIR: this.state,
      BOSN_CONFIG: join(root, "policy.toml"),
      BOSN_SHIM_DIR: join(root, "shims"),
      CLAUDE_CONFIG_DIR: join(root, "claude"),
      BOSN_PAUSE_DIR: join(root, "pauses"),
    };
  }

  /** In the files, `$BASE` is the engine's base image and `$FAMILY` a name of this project's own. */
  static async create(
    files: Record<string, string> = PLAIN_STACK,
    options: { engine?: DevEngine; name?: string } = {},
  ) {
    const root = Deno.realPathSync(Deno.makeTempDirSync());
    const project = new Project(root, options.engine ?? await sharedEngine(), options.name ?? "app");
    Deno.mkdirSync(project.workspace);
    Deno.mkdirSync(project.env.BOSN_PAUSE_DIR);
    project.write(files);
    // How full this machine's disk is must not decide a test.
    project.policy("free_space_floor = 0\nfree_space_reserve = 0\nmin_free_gb = 0");
    return project;
  }

  path(relative: string) {
    return join(this.workspace, relative);
  }

  write(files: Record<string, string>, directory = ".") {
    for (const [name, text] of Object.entries(files)) {
      const path = this.path(join(directory, name));
      Deno.mkdirSync(dirname(path), { recursive: true });
      Deno.writeTextFileSync(path, text.replaceAll("$BASE", this.engine.baseImage).replaceAll("$FAMILY", this.family));
    }
  }

  append(name: string, text: string) {
    this.write({ [name]: Deno.readTextFileSync(this.path(name)) + text });
  }

  policy(text: string) {
    Deno.writeTextFileSync(this.env.BOSN_CONFIG, text);
  }

  /** A PATH on which `bosn` is the executable under test, whatever that is called. */
  pathWithBosn() {
    const directory = Deno.makeTempDirSync({ dir: this.root });
    Deno.symlinkSync(BOSN, `${directory}/bosn`);
    return `${directory}:${this.env.PATH}`;
  }

  /** From now on, bosn and every other program have the private engine's `localhost`, as on a user's machine. */
  joinEngineNetwork() {
    this.#wrap = (argv) => (this.engine as PrivateEngine).inNetwork(argv);
  }

  /** The port router's PID. Undefined if it is not running. */
  get routerPid() {
    const paths = statePaths({ os: "linux" }, this.state);
    return isRouterRunning(paths) ? Number(Deno.readTextFileSync(paths.routerLock)) : undefined;
  }

  /** Starts bosn with its stdin open. */
  spawn(args: string[], { cwd = ".", env, program = BOSN }: CallOptions = {}) {
    [program, ...args] = this.#wrap([program, ...args]);
    const options = { args, cwd: this.path(cwd), clearEnv: true, env: { ...this.env, ...env } };
    const running = new Running(
      new Deno.Command(program, { ...options, stdin: "piped", stdout: "piped", stderr: "piped" }).spawn(),
    );
    this.#children.push(running);
    return running;
  }

  async bosn(args: string[], options: CallOptions = {}) {
    const running = this.spawn(args, options);
    const { stdin } = options;
    if (stdin !== undefined) {
      await running.stdin.write(typeof stdin === "string" ? encode(stdin) : stdin).catch(() => {});
    }
    return await running.end();
  }

  /** Its stdout, having succeeded. */
  async ok(args: string[], options?: CallOptions) {
    const { code, stdout, stderr } = await this.bosn(args, options);
    assert.equal(code, 0, `${args.join(" ")} failed:\n${stdout}${stderr}`);
    return stdout;
  }

  /** The trimmed output of a shell line in the sandbox. */
  async sh(line: string, options?: CallOptions) {
    return (await this.ok(["run", "--", "sh", "-c", line], options)).trim();
  }

  async json(args: string[], options?: CallOptions) {
    return JSON.parse(await this.ok(["--json", ...args], options));
  }

  /** Asserts the code and the shape that every failure has. */
  async fails(code: string, args: string[], options?: CallOptions) {
    const result = await this.bosn(["--json", ...args], options);
    assert.notEqual(result.code, 0, `${args.join(" ")} succeeded:\n${result.stdout}`);
    const failure = JSON.parse(result.stdout.trim().split("\n").at(-1) || "{}");
    assert.equal(failure.code, code, `${result.stdout}${result.stderr}`);
    assert.equal(failure.ok, false);
    assert.ok(failure.message && failure.next);
    return { ...failure, exit: result.code, stderr: result.stderr };
  }

  /** A command that has started, and runs until its input ends. */
  async holdSandbox(options?: CallOptions, flags: string[] = []) {
    const running = this.spawn(["run", ...flags, "--", "sh", "-c", "echo holding; cat"], options);
    await running.prints(/holding/);
    return running;
  }

  async docker(...args: string[]) {
    return (await this.engine.docker(args)).stdout.trim();
  }

  async git(...args: string[]) {
    return await this.ok(["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args], { program: "git" });
  }

  /** Makes the workspace a repository, with linked worktrees beside it. */
  async addWorktrees(...names: string[]) {
    await this.git("init", "-q");
    await this.git("add", ".");
    await this.git("commit", "-qm", "first");
    for (const name of names) await this.git("worktree", "add", "-q", `../${name}`);
  }

  get registryId() {
    return Deno.readTextFileSync(join(this.state, "bosn.id")).trim();
  }

  get endpoint() {
    const path = join(this.state, "run/endpoint.json");
    return existsSync(path) ? JSON.parse(Deno.readTextFileSync(path)) : undefined;
  }

  async killDaemon() {
    const { pid } = this.endpoint;
    Deno.kill(pid, "SIGKILL");
    await waitFor("the daemon to die", () => !isAlive(pid));
  }

  /** Makes everything registered that much older. The daemon is stopped first, since it is the only writer. */
  async age(ms: number) {
    await this.ok(["__daemon", "--stop"], { cwd: ".." });
    using registry = Registry.openForWriting(statePaths({ os: "linux" }, this.state));
    registry.shiftClocks(-ms);
  }

  /** The names of what the engine has under this registry's label, sorted. */
  async owned(kind: Kind): Promise<string[]> {
    const path = { container: "/containers/json", volume: "/volumes", image: "/images/json" }[kind];
    const filters = JSON.stringify({ label: [`${LABEL}.registry=${this.registryId}`] });
    const list = () => this.#ask(path, { filters, all: kind === "container" ? "1" : undefined });
    // The containerd store fails a listing while another test removes an image.
    const listed = JSON.parse((await list().catch(list).catch(list)).text);
    if (kind === "volume") return (listed.Volumes ?? []).map(({ Name }) => Name).sort();
    if (kind === "container") return listed.map(({ Names }) => Names[0].slice(1)).sort();
    return listed.flatMap(({ RepoTags }) => RepoTags?.length ? RepoTags : ["<none>:<none>"]).sort();
  }

  /** Tests ask these questions so often that starting Docker's CLI for each would take minutes. */
  #ask(path: string, query = {}, tolerate: number[] = []) {
    const [{ address }] = engineCandidates({ ...currentHost(), env: { DOCKER_HOST: this.engine.host } });
    return new EngineApi(address).call({ method: "GET", path, query, tolerate });
  }

  async everything() {
    const [containers, volumes, images] = await Promise.all(
      (["container", "volume", "image"] as const).map((kind) => this.owned(kind)),
    );
    return { containers, volumes, images };
  }

  async exists(kind: Kind, name: string) {
    const path = `/${kind}s/${name}${kind === "container" || kind === "image" ? "/json" : ""}`;
    return (await this.#ask(path, {}, [404])).status === 200;
  }

  /** The command lines in the one sandbox. */
  async processes() {
    const [sandbox] = await this.owned("container");
    return await this.docker("exec", sandbox, "ps", "-o", "stat,args");
  }

  /** The daemon will wait at the point, once, until `release`. */
  pauseAt(point: PausePoint) {
    const file = join(this.env.BOSN_PAUSE_DIR, point);
    Deno.writeTextFileSync(file, "");
    return {
      reached: () => waitFor(`the daemon to reach "${point}"`, () => existsSync(`${file}.reached`)),
      release: () => Deno.removeSync(`${file}.reached`),
    };
  }

  /** Leaves the engine as it was, build cache included: it may be the developer's own. */
  async [Symbol.asyncDispose]() {
    for (const child of this.#children) child.kill("SIGKILL");
    // Ending its input also ends a shell that a killed `wrap` leaves behind.
    await Promise.all(this.#children.map((child) => child.end()));
    Deno.removeSync(this.env.BOSN_PAUSE_DIR, { recursive: true });
    this.policy("");
    const fromRoot = { cwd: ".." };
    const shared = !("dataRoot" in this.engine) && existsSync(join(this.state, "bosn.id"));
    if (shared && (await this.owned("image")).length > 0) await this.bosn(["gc", "--apply", "--free=1TiB"], fromRoot);
    const pid = this.endpoint?.pid;
    if (pid && isAlive(pid) && (await this.bosn(["__daemon", "--stop"], fromRoot)).code !== 0) await this.killDaemon();
    if (shared) {
      const { containers, volumes, images } = await this.everything();
      for (const [command, names] of [[["rm", "-fv"], containers], [["volume", "rm"], volumes], [["rmi"], images]]) {
        if (names.length > 0) await this.engine.docker([...command, ...names], { check: false });
      }
    }
    await Deno.remove(this.root, { recursive: true });
  }
}

export function isAlive(pid: number) {
  const state = new Deno.Command("ps", { args: ["-o", "stat=", "-p", String(pid)] }).outputSync();
  return state.success && !new TextDecoder().decode(state.stdout).startsWith("Z");
}

/** Something on the engine that bosn did not make. It is removed afterwards. */
export async function bystander(project: Project, kind: Kind, name: string, create: string[]) {
  await project.docker(...create);
  const remove = kind === "container" ? ["rm", "-fv"] : [kind, "rm"];
  return {
    name,
    assertSurvives: async () => assert.ok(await project.exists(kind, name), `the bystander ${name} was removed`),
    [Symbol.asyncDispose]: async () => void await project.engine.docker([...remove, name], { check: false }),
  };
}
