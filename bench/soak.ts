// Workspaces at work while clients, the daemon and the engine are killed at random. Needs root, and reads /proc.
// `deno run -A bench/soak.ts [SEED] [SHARE]`. The seed fixes every choice, though not how they interleave.
// A share below 1 shortens the run.
import { MINUTE, SECOND, systemClock } from "../src/base/clock.ts";
import { decode, encode } from "../src/base/text.ts";
import { formatBytes, formatDuration, KIB } from "../src/base/units.ts";
import { type PrivateEngine, startPrivateEngine } from "../tools/engine/mod.ts";
import { signalIfAlive } from "../tools/engine/run.ts";
import { waitFor } from "../tools/engine/wait_for.ts";
import { BOSN, IGNORE_FREE_SPACE, Trial } from "../tools/trial.ts";
import { engineVersion, progress, table } from "./support/report.ts";

type Victim = "client" | "daemon" | "engine";
type Random = () => number;

const KILLS: Readonly<Record<Victim, number>> = { client: 130, daemon: 60, engine: 10 };
const MEAN_KILL_GAP_MS = 0.8 * SECOND;
const CALM_MS = 90 * SECOND;
const CALM_SAMPLES = 9;
const CALL_LIMIT_MS = MINUTE;
const WORKSPACES = 4;
const POLICY = `${IGNORE_FREE_SPACE}maintenance_interval = 3\ncontainer_idle_stop = 2\nsuperseded_cap = 1\n`;
/** What a caller may be told when something is killed under it. */
const EXPECTED_OUTCOME = /^(ok|killed|daemon\.lost|engine\.(unreachable|timeout)|sandbox\.lost|build\.superseded)$/;
/** A fork may find its parent collected, and Docker's own client has no codes. */
const EXPECTED_OF: Readonly<Record<string, RegExp>> = { fork: /^sandbox\.missing$/, docker: /^exit (1|125|137|255)$/ };

// Says which volumes have lost their mark, and marks them again.
const CHECK_MARKS = `for v in cache kept shared; do [ -e /$v/mark ] || echo "empty $v"; touch /$v/mark; done
cat /version; sleep 0.2`;

const CHECK_DATABASE = "[ -e /db/mark ] || echo empty db; touch /db/mark";
const ADOPTED = "to-adopt";
const ALREADY_ADOPTED = "belongs to this registry already";

function seeded(seed: number): Random {
  let state = Math.imul(seed, 0x9e3779b9);
  return () => (state = Math.imul(state, 1664525) + 1013904223 >>> 0) / 2 ** 32;
}

class Soak {
  readonly wrongs: string[] = [];
  readonly outcomes = new Map<string, number>();
  readonly successes: Record<string, number> = { docker: 0, fork: 0, adopt: 0 };
  /** One message for each kind of failure that no kill accounts for. */
  readonly surprises = new Map<string, string>();
  working: boolean = true;
  readonly #clients = new Set<Deno.ChildProcess>();

  constructor(readonly engine: PrivateEngine, readonly trial: Trial) {}

  async call(cwd: string, args: readonly string[]): Promise<{ ok: boolean; stdout: string }> {
    const [verb = ""] = args;
    const options = { args: verb === "docker" ? [...args] : ["--json", ...args], cwd, env: this.trial.env };
    const child = new Deno.Command(BOSN, { ...options, stdin: "null", stdout: "piped", stderr: "null" }).spawn();
    this.#clients.add(child);
    let hung = false;
    const limit = setTimeout(() => (hung = true, signalIfAlive(child, "SIGKILL")), CALL_LIMIT_MS);
    const { success, signal, code, stdout: bytes } = await child.output();
    clearTimeout(limit);
    this.#clients.delete(child);
    const stdout = decode(bytes);
    const failure = signal ? (hung ? "hung" : "killed") : /"code": ?"([\w.]+)"/.exec(stdout)?.[1] ?? `exit ${code}`;
    const outcome = success ? "ok" : failure;
    this.outcomes.set(outcome, (this.outcomes.get(outcome) ?? 0) + 1);
    if (success && verb in this.successes) this.successes[verb] = (this.successes[verb] ?? 0) + 1;
    if (!EXPECTED_OUTCOME.test(outcome) && !EXPECTED_OF[verb]?.test(outcome) && !stdout.includes(ALREADY_ADOPTED)) {
      const message = /"message": ?"(.*?)", ?"next"/.exec(stdout)?.[1] ?? "";
      this.surprises.set(`${outcome} ${message.replace(/[\da-f]{6,}|\d+/g, "")}`, `${outcome}: ${message}`);
    }
    return { ok: success, stdout };
  }

  async kill(victim: Victim, random: Random): Promise<void> {
    if (victim === "daemon") return Deno.kill(await waitFor("a daemon", () => this.#daemon()), "SIGKILL");
    if (victim === "engine") return await this.engine.stop("SIGKILL").then(() => this.engine.start());
    const choice = random();
    const client = await waitFor("a client", () => [...this.#clients][Math.floor(choice * this.#clients.size)]);
    signalIfAlive(client, "SIGKILL");
  }

  async daemonBytes(): Promise<number> {
    const status = Deno.readTextFileSync(`/proc/${await waitFor("a daemon", () => this.#daemon())}/status`);
    return Number(/VmRSS:\s*(\d+)/.exec(status)?.[1]) * KIB;
  }

  /** The endpoint outlives a killed daemon, and its PID may be someone else's by now. */
  #daemon(): number | undefined {
    try {
      const pid = this.trial.daemonPid;
      return Deno.readTextFileSync(`/proc/${pid}/cmdline`).includes(this.trial.root) ? pid : undefined;
    } catch {
      return undefined;
    }
  }
}

/** One worktree, and what its volumes must hold. */
class Workspace {
  readonly path: string;
  readonly #mustHold = new Set<string>();
  #version = 0;
  /** A `done` whose client died may still take effect later. */
  #doneInDoubt = false;

  constructor(readonly soak: Soak, readonly name: string, readonly everFinishes: boolean) {
    this.path = soak.trial.write(name, {
      "bosn.toml": `dockerfile = "Dockerfile"
family = "${soak.trial.family}"
volumes.out = { scope = "spec" }
volumes.cache = { scope = "stack", destination = "/cache" }
volumes.kept = { pinned = true, destination = "/kept" }
volumes.shared = { scope = "machine", destination = "/shared" }
`,
      "Dockerfile": `FROM ${soak.engine.baseImage}\nCOPY version /version\nVOLUME /anonymous\n`,
    });
    this.#edit();
  }

  async work(random: Random): Promise<void> {
    while (this.soak.working) {
      const roll = random();
      if (roll < 0.1) this.#edit();
      else if (roll < 0.2 && this.everFinishes) await this.#done();
      else if (roll < 0.3) await this.soak.call(this.path, ["gc", "--apply", "--container-remove=0.001"]);
      else if (roll < 0.5) await this.#useDoor();
      else if (roll < 0.62) await this.#fork();
      else await this.run();
    }
  }

  async run(): Promise<boolean> {
    const { ok, stdout } = await this.soak.call(this.path, ["run", "--", "sh", "-c", CHECK_MARKS]);
    for (const volume of this.#mustHold) {
      if (stdout.includes(`empty ${volume}`)) this.soak.wrongs.push(`the ${volume} volume of ${this.name}`);
    }
    if (!ok) return false;
    if (!stdout.includes(`${this.name} ${this.#version}\n`)) this.soak.surprises.set("stale", "an outdated image ran");
    this.#mustHold.add("kept").add("shared");
    if (!this.#doneInDoubt) this.#mustHold.add("cache");
    return true;
  }

  /** Outside a linked worktree, a named volume is kept data. */
  async #useDoor(): Promise<void> {
    const { soak, path, name } = this;
    const mounting = ["docker", "run", "--rm", "--network=none", `--volume=${name}-db:/db`, soak.engine.baseImage];
    const { ok, stdout } = await soak.call(path, [...mounting, "sh", "-c", CHECK_DATABASE]);
    if (this.#mustHold.has("db") && stdout.includes("empty db")) soak.wrongs.push(`the door volume of ${name}`);
    if (ok && !this.#doneInDoubt) this.#mustHold.add("db");
    await soak.call(path, ["docker", "volume", "prune", "--force"]);
  }

  async #fork(): Promise<void> {
    const { ok, stdout } = await this.soak.call(this.path, ["fork"]);
    const scope = ok && /sb-[0-9a-f]{12}/.exec(stdout)?.[0];
    if (scope) await this.soak.call(this.path, ["done", `--scope=${scope}`]);
  }

  async #done(): Promise<void> {
    this.#mustHold.delete("cache");
    this.#mustHold.delete("db");
    this.#doneInDoubt = !(await this.soak.call(this.path, ["done"])).ok;
  }

  #edit(): void {
    this.soak.trial.write(this.name, { version: `${this.name} ${++this.#version}\n` });
  }
}

/** Everything, labelled or not, since a leak may have lost its labels. */
async function everyObject({ docker }: PrivateEngine): Promise<Set<string>> {
  const listings = await Promise.all([
    docker(["container", "ls", "--all", "--format=container {{.Names}}"]),
    docker(["volume", "ls", "--format=volume {{.Name}}"]),
    docker(["image", "ls", "--all", "--format=image {{.Repository}}:{{.Tag}} {{.ID}}"]),
  ]);
  return new Set(listings.flatMap(({ stdout }) => stdout.split("\n").filter(Boolean)));
}

function anotherRegistrys(workspace: string): string[] {
  return Object.entries({
    registry: crypto.randomUUID(),
    kind: "volume",
    stack: "default",
    generation: "sha256:0",
    scope: "stack",
    workspace,
    created: "2020-01-01T00:00:00Z",
  }).map(([key, value]) => `--label=com.zackees.bosn.${key}=${value}`);
}

/** Asks until it has worked, as a user would whose command was cut short. */
async function adoptAmongKills(soak: Soak, { path }: Workspace): Promise<void> {
  while (soak.working) {
    await systemClock.sleep(2 * SECOND);
    const { ok, stdout } = await soak.call(path, ["adopt", `--transfer=volume:${ADOPTED}`]);
    if (ok || stdout.includes(ALREADY_ADOPTED)) return;
  }
}

function inAdopted({ docker, baseImage }: PrivateEngine, script: string): Promise<{ stdout: string }> {
  return docker(["run", "--rm", "--network=none", `--volume=${ADOPTED}:/data`, baseImage, "sh", "-c", script]);
}

async function addBystanders({ docker, baseImage }: PrivateEngine): Promise<void> {
  await docker(["volume", "create", ...anotherRegistrys("/gone"), "another-registry"]);
  await docker(["volume", "create", "bosn-s-default-0123456789-cache"]);
  await docker(["create", "--name=bystander", "--volume=/anonymous", baseImage, "true"]);
  await docker(["commit", "bystander", "bystander:latest"]);
}

/** Returns the daemon's memory at every tenth of the way. */
async function killAtRandom(soak: Soak, random: Random, share: number): Promise<number[]> {
  const victims = (["client", "daemon", "engine"] as const)
    .flatMap((victim) => Array.from({ length: Math.ceil(KILLS[victim] * share) }, () => ({ victim, order: random() })))
    .sort((a, b) => a.order - b.order);
  const memory: number[] = [];
  for (const [index, { victim }] of victims.entries()) {
    await systemClock.sleep(2 * MEAN_KILL_GAP_MS * random());
    if (index % Math.ceil(victims.length / 10) === 0) {
      progress(`${index} kills`);
      memory.push(await soak.daemonBytes());
    }
    await soak.kill(victim, random);
  }
  return memory;
}

async function watchMemory(soak: Soak, share: number): Promise<number[]> {
  progress("no more kills");
  const memory: number[] = [];
  while (memory.length < CALM_SAMPLES) {
    await systemClock.sleep(share * CALM_MS / CALM_SAMPLES);
    memory.push(await soak.daemonBytes());
  }
  return memory;
}

async function leaksAtRest(soak: Soak, workspaces: readonly Workspace[], before: Set<string>): Promise<string[]> {
  const { engine, trial } = soak;
  for (const workspace of workspaces) {
    if (!await workspace.run()) soak.surprises.set(workspace.name, `${workspace.name} does not work after the kills`);
    await soak.call(workspace.path, ["done", "--pinned"]);
  }
  await soak.call(trial.root, ["gc", "--apply"]);
  const after = await everyObject(engine);
  soak.wrongs.push(...before.difference(after));
  if (!after.delete(`volume bosn-m-${trial.family}-shared`)) soak.wrongs.push("the machine volume");
  return await Promise.all([...after.difference(before)].map(async (leak) => {
    const { stdout, stderr } = await trial.bosn(["why", leak.split(" ").at(-1) ?? ""], { check: false });
    return `${leak} (${(stdout + stderr).replace(/\s+/g, " ").trim()})`;
  }));
}

export async function soakBenchmark(seed: number = 1, share: number = 1): Promise<string> {
  const began = performance.now();
  await using engine = await startPrivateEngine();
  await using trial = await Trial.start(engine, POLICY);
  await addBystanders(engine);
  const before = await everyObject(engine);
  const soak = new Soak(engine, trial);
  const workspaces = Array.from({ length: WORKSPACES }, (_, index) => new Workspace(soak, `tree${index}`, index > 0));
  await Promise.all(workspaces.map((workspace) => workspace.run()));

  // The first workspace is never done before the end, so what it adopts must stay.
  const adopter = workspaces[0] as Workspace;
  await engine.docker(["volume", "create", ...anotherRegistrys(adopter.path), ADOPTED]);
  await inAdopted(engine, "seq 100000 >/data/numbers");

  const work = Promise.all([
    adoptAmongKills(soak, adopter),
    ...workspaces.map((workspace, index) => workspace.work(seeded(seed * 100 + index))),
  ]);
  const calls = (): number => soak.outcomes.values().reduce((sum, count) => sum + count, 0);
  let stormy: number[], calm: number[], callsInStorm: number;
  try {
    stormy = await killAtRandom(soak, seeded(seed), share);
    callsInStorm = calls();
    calm = await watchMemory(soak, share);
  } finally {
    soak.working = false;
    await work;
  }
  const callsInCalm = calls() - callsInStorm;
  const { stdout: lastNumber } = await inAdopted(engine, "tail -n 1 /data/numbers || true");
  if (lastNumber.trim() !== "100000") soak.wrongs.push("the adopted volume");
  const leaks = await leaksAtRest(soak, workspaces, before);
  const { stdout: usage } = await engine.docker(["system", "df", "--format={{.Type}}: {{.TotalCount}}, {{.Size}}"]);

  const counted = (items: readonly string[]): string => [items.length, ...items].join("; ");
  const sizes = (samples: readonly number[]): string => samples.map((bytes) => formatBytes(bytes)).join(", ");
  return `${await engineVersion(engine)}, seed ${seed}, ${formatDuration(performance.now() - began)}\n` + table([
    ["kills", Object.entries(KILLS).map(([victim, count]) => `${Math.ceil(count * share)} ${victim}`).join(", ")],
    ["calls", [...soak.outcomes].map(([outcome, count]) => `${count} ${outcome}`).join(", ")],
    ["of which succeeded", Object.entries(soak.successes).map(([verb, count]) => `${count} ${verb}`).join(", ")],
    ["wrongful deletions", counted(soak.wrongs)],
    ["leaks at rest", counted(leaks)],
    ["build cache records at rest", /Build Cache: (.*)/.exec(usage)?.[1] ?? "unknown"],
    ["daemon memory among kills", sizes(stormy)],
    [`then over ${callsInCalm} calls`, sizes(calm)],
    ...[...soak.surprises.values()].map((text) => ["unexpected", text]),
  ]);
}

if (import.meta.main) Deno.stdout.writeSync(encode(`${await soakBenchmark(...Deno.args.map(Number))}\n`));
