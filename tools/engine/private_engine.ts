import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { messageOf } from "../../src/base/errors.ts";
import { encode } from "../../src/base/text.ts";
import { createBaseImage } from "./base_image.ts";
import { installPackages } from "./debian.ts";
import { type DevEngine, devEngine } from "./dev_engine.ts";
import { type Docker, dockerFor, makeEmptyConfig } from "./docker_cli.ts";
import { configureDocker, configurePodman, type EngineCommand } from "./engine_config.ts";
import { chosenDocker, type DockerKind, provideEnginePrograms } from "./engine_programs.ts";
import { chosenPodman, isPodman, type PodmanVersion, providePodman } from "./podman_programs.ts";
import { run } from "./run.ts";
import { waitFor } from "./wait_for.ts";

/** It has its own network, mounts and process IDs, so a `Pid` that it reports is not a host PID. */
export interface PrivateEngine extends DevEngine {
  readonly dataRoot: string;
  /** The host PID of dockerd or of Podman's service. It changes with each `start`. */
  readonly pid: number;
  /** Wraps `argv` to run in the engine's network, as a local registry must. It dies with the caller. */
  inNetwork(argv: readonly string[]): string[];
  /** Signals that process, with SIGTERM by default, and waits until it has gone. */
  stop(signal?: Deno.Signal): Promise<void>;
  /** Starts it again with the same data, socket and network. */
  start(): Promise<void>;
  /** What the filesystem under `dataRoot` counts as used, after a sync. Needs `diskBytes`. */
  usedBytes(): Promise<number>;
}

export interface PrivateEngineOptions {
  /** Left out, it is what TEST_PODMAN or TEST_DOCKER asks for, or else Docker 28 with the containerd store. */
  readonly kind?: DockerKind | PodmanVersion;
  /** More of Docker's `daemon.json`. */
  readonly settings?: object;
  /** With a host name of its own, an engine looks to bosn as if it were in a virtual machine. */
  readonly hostname?: string;
  /** Puts the data root on an ext4 disk of this size, with no reserved blocks. */
  readonly diskBytes?: number;
  /** The filesystem of that disk, if not ext4. XFS has reflinks, and needs 300 MiB. */
  readonly filesystem?: "xfs";
  /** Existing directories that the engine sees as empty. */
  readonly hide?: readonly string[];
}

/** Short, for the sockets, and not /tmp, which may be held in memory or be hidden. */
const PARENT_DIRECTORY = "/var/tmp";
const KEEPER_SCRIPT = fileURLToPath(new URL("keeper.sh", import.meta.url));
const LOG_LINES_SHOWN = 20;

/** Starts a real engine that shares nothing with the system's. Needs root on Linux. */
export async function startPrivateEngine(options: PrivateEngineOptions = {}): Promise<PrivateEngine> {
  const { kind = chosenPodman() ?? chosenDocker() ?? "containerd", diskBytes = 0, settings = {}, hostname = "" } =
    options;
  const hide = await Promise.all((options.hide ?? []).map((path) => Deno.realPath(path)));
  const needed = hide.find((path) => `${PARENT_DIRECTORY}/`.startsWith(path.replace(/\/?$/, "/")));
  if (needed) throw new Error(`Cannot hide ${needed}: the engine keeps its own files under ${PARENT_DIRECTORY}`);
  const dockerKind = isPodman(kind) ? "classic" : kind;
  const { path, cli, plugins } = await provideEnginePrograms(dockerKind);
  const podman = isPodman(kind) ? await providePodman(kind) : undefined;

  if (options.filesystem) await installPackages(() => existsSync("/sbin/mkfs.xfs") ? [] : ["xfsprogs"]);
  const directory = await Deno.makeTempDir({ dir: PARENT_DIRECTORY, prefix: "bosn-engine-" });
  const dataRoot = `${directory}/data`;
  const host = `unix://${directory}/docker.sock`;
  // As with /run, the socket's own mode decides who may use it.
  Deno.chmodSync(directory, 0o711);
  Deno.mkdirSync(dataRoot);
  const command = podman
    ? configurePodman(directory, host, podman)
    : configureDocker(directory, host, dockerKind, settings);
  const assignments = Object.entries(command.env).map((pair) => pair.join("="));
  Deno.writeTextFileSync(`${directory}/command`, [...assignments, ...command.argv].join("\n"));
  const keeper = new Deno.Command("bash", {
    args: [KEEPER_SCRIPT, "keep", directory, String(Math.ceil(diskBytes)), ...hide],
    cwd: "/",
    clearEnv: true,
    env: {
      PATH: podman ? `${podman.bin}:${path}` : path,
      ENGINE_HOSTNAME: hostname,
      ENGINE_FILESYSTEM: options.filesystem ?? "",
      GOGC: Deno.env.get("GOGC") ?? "",
    },
    stdin: "piped",
    stdout: "null",
    stderr: "null",
    detached: true,
  }).spawn();
  // An owner that forgets to dispose can still exit, and the keeper then cleans up.
  keeper.unref();
  const requests = keeper.stdin.getWriter();

  await using stack = new AsyncDisposableStack();
  stack.defer(async () => {
    keeper.ref();
    await requests.close();
    await keeper.status;
    if (existsSync(directory)) throw new Error(`The private engine left ${directory} behind`);
  });
  // Podman has no BuildKit, and with buildx at hand the CLI would start one in a container.
  const own = podman ? undefined : plugins;
  const target = {
    cli,
    host,
    configDirectory: makeEmptyConfig(`${directory}/cli`, own),
    plugins: own,
    podman: !!podman,
  };
  const docker = dockerFor(target);
  const isRunning = (): boolean => !existsSync(`${directory}/stopped`);
  const launch = async (): Promise<number> => {
    await requests.write(encode("start\n"));
    return await awaitEngine(directory, docker, command);
  };

  let pid = await launch();
  const baseImage = await createBaseImage(docker);
  // Unlike the engine, `unshare` stays in the namespace across restarts.
  const holder = findProcess("unshare", directory);
  const owned = stack.move();
  return {
    ...devEngine({ ...target, baseImage }, () => owned.disposeAsync()),
    dataRoot,
    get pid(): number {
      return pid;
    },
    inNetwork: (argv) => ["nsenter", `--target=${holder}`, "--net", "setpriv", "--pdeathsig=KILL", "--", ...argv],
    async stop(signal: Deno.Signal = "SIGTERM"): Promise<void> {
      if (!isRunning()) return;
      Deno.kill(pid, signal);
      await waitFor(`the engine to stop on ${signal}`, () => !isRunning());
    },
    async start(): Promise<void> {
      if (isRunning()) return;
      await run("rm", ["-f", "stopped", "docker.pid", "docker.sock"], { cwd: directory });
      pid = await launch();
    },
    async usedBytes(): Promise<number> {
      if (!diskBytes) throw new Error("usedBytes needs an engine started with diskBytes");
      await run("sync", ["--file-system", dataRoot]);
      const { stdout } = await run("df", ["--block-size=1", "--output=used", dataRoot]);
      return Number(stdout.trim().split("\n").at(-1));
    },
  };
}

/** Waits until the engine answers, and returns its host PID. */
async function awaitEngine(directory: string, docker: Docker, { argv }: EngineCommand): Promise<number> {
  try {
    await waitFor("the engine to answer", async () => {
      if (existsSync(`${directory}/stopped`) || existsSync(`${directory}/ended`)) throw new Error("it exited");
      return existsSync(`${directory}/docker.sock`) && (await docker(["version"], { check: false })).code === 0;
    });
    return findProcess(argv[0], argv.at(-1) ?? "");
  } catch (cause) {
    const log = Deno.readTextFileSync(`${directory}/log`).trimEnd().split("\n").slice(-LOG_LINES_SHOWN).join("\n");
    throw new Error(`The private engine did not start: ${messageOf(cause)}. Its log ends:\n${log}`, { cause });
  }
}

/** The pidfile counts in the engine's namespace, so the host PID is found by command line. */
function findProcess(program: string, argument: string): number {
  const matches = (pid: number): boolean => {
    try {
      const [name, ...args] = Deno.readTextFileSync(`/proc/${pid}/cmdline`).split("\0");
      return name === program && args.includes(argument);
    } catch {
      return false;
    }
  };
  const pid = [...Deno.readDirSync("/proc")].map(({ name }) => Number(name)).filter(Number.isInteger).find(matches);
  if (pid === undefined) throw new Error(`No ${program} is running with ${argument}`);
  return pid;
}
