import { DAY, HOUR, MINUTE } from "../../src/base/clock.ts";
import { defaultPolicy } from "../../src/config/policy/policy_keys.ts";
import { keyOf } from "../../src/store/scope/scope.ts";
import { namesToClean } from "./consent.ts";
import { COMMANDS } from "./docker_clients.ts";
import { label, nameOf } from "./oracle.ts";
import { judgeCaches, judgeRest } from "./rest.ts";
import { SimulatedDaemon } from "./simulated_daemon.ts";
import { adoptable, DEEDS, DOOR_DEEDS, usersLeave } from "./users.ts";
import { emptyDatabase } from "./wiring.ts";
import { ROOMY_POLICY, type Workspace, World } from "./world.ts";

export interface Scenario {
  readonly seed: number;
  /** A step is one event, one call landing or answered, or one task let past a pause. Coming to rest adds more. */
  readonly steps: number;
  /** Beside the crashes that the seed brings. */
  readonly crashAt?: number;
}

export const REPLAY_VARIABLE = "SIMULATION_REPLAY";
/** Half of the seeds keep to runs, passes and a few other events, so that races among those come often. */
const THEMES = [
  /^edit$/,
  /^(done|crash)$/,
  /^(done|time passes)$/,
  /^(done|crash|time passes|PID reused|clock jumps)$/,
  /^(done|pin .*|user removes our volume|database deleted|edit)$/,
  /^(done|time passes|user (takes|tags|execs|removes their) .*)$/,
].flatMap((theme) => [theme, undefined]);
/** What a seed's history has besides commands in sandboxes, by the seed's remainder. */
const FEATURES = [
  "door",
  "",
  "forks",
  "",
  "door",
  "adoption",
  "door",
  "door forks adoption",
  "door clean",
  "clean reset",
  "forks",
  "reset",
  "door",
  "adoption",
  "door",
  "door forks adoption clean reset",
];
const MOST_STEPS_TO_REST = 20_000;
const MOST_TASKS = 5;
const TRACE_LINES = 150;

export function featuresOf(seed: number) {
  return FEATURES[seed % FEATURES.length] ?? "";
}

/** Returns false if it had no occasion. */
type Event = readonly [name: string, weight: number, happen: (workspace: Workspace) => unknown];

class Simulation {
  readonly world: World;
  readonly #sandboxNames = new Map<string, string>();
  /** With no directory and no record of its device, a workspace looks like one on an unplugged disk. */
  readonly #neverSeenGone = new Set<Workspace>();
  #database = emptyDatabase();
  #daemon: SimulatedDaemon;
  #rebuilding = false;
  readonly #features: string;

  constructor(seed: number) {
    this.#features = featuresOf(seed);
    this.world = new World(seed, this.#features === "door");
    this.#daemon = new SimulatedDaemon(this.world, this.#database, this.#sandboxNames);
  }

  async live({ steps, crashAt }: Scenario) {
    const { random, scheduler, journal, workspaces } = this.world;
    const theme = random.pick(THEMES);
    const events = this.#events().flatMap(([name, weight, happen]): Event[] => {
      if (name === "run" && this.#features === "door") return [[name, 2, happen]];
      if (name === "run" || name === "pass") return [[name, weight, happen]];
      if (theme?.test(name)) return [[name, Math.max(weight, 5), happen]];
      return !theme && random.chance(0.7) ? [[name, weight, happen]] : [];
    }).concat(this.#featureEvents());
    while (journal.step < steps && journal.violations.length === 0) {
      if (++journal.step === crashAt) this.#restart();
      else if (!this.#daemon.ready && this.#daemon.tasks === 0) this.#daemon.start();
      else if (random.chance(0.25 / (0.25 + Math.min(1, scheduler.weight * 5)))) {
        const [name, , happen] = random.weighted(events, ([, weight]) => weight) ?? [];
        const workspace = random.pick(workspaces);
        if (name && happen?.(workspace) !== false) journal.count(name, workspace.path);
      } else scheduler.take();
      await scheduler.settle();
      this.#rebuilding &&= !this.#daemon.ready;
      if (this.#rebuilding) this.world.oracle.forgetWhatHasNoMarker();
    }
  }

  async comeToRest() {
    const { world } = this;
    const { random, journal, workspaces } = world;
    journal.trace("coming to rest");
    world.faultRate = 0;
    // Pressure would hide a leak.
    world.policy = { ...defaultPolicy(4), ...ROOMY_POLICY };

    usersLeave(world);
    await this.#drain();

    if (!this.#daemon.ready) this.#daemon.start();
    await this.#drain();
    for (const pid of [...world.processes.keys()]) this.#reuse(pid);

    const unpinned = workspaces.filter(() => random.chance(0.5));
    for (const [index, days] of [1, 15, 15].entries()) {
      this.#pass(days * DAY);
      this.#daemon.pass();
      await this.#drain();
      for (const workspace of index === 0 ? workspaces : []) {
        const unpin = unpinned.includes(workspace);
        if (unpin || this.#neverSeenGone.has(workspace) || random.chance(0.3)) this.#daemon.done(workspace, unpin);
        world.deleteWorkspace(workspace);
      }
    }
    if (this.#features.includes("door")) {
      judgeCaches(world);
      for (const workspace of workspaces) this.#daemon.done(workspace, false);
      // The markers go in the pass after their data.
      for (let pass = 0; pass < 2; pass++) {
        this.#daemon.pass();
        await this.#drain();
      }
    }
    const { resources, leases } = this.#daemon.parts.registry;
    if (leases.all().length > 0) journal.violation("a lease never ended");
    judgeRest(world, resources.all(), unpinned);
  }

  [Symbol.dispose]() {
    this.#daemon.crash();
    this.#database[Symbol.dispose]();
    this.world[Symbol.dispose]();
  }

  #hasRoom() {
    return this.#daemon.ready && this.#daemon.tasks < MOST_TASKS;
  }

  #deeds(deeds: typeof DEEDS) {
    return Object.entries(deeds).map(([name, deed]): Event => [name, 1.2, () => {
      const thing = deed(this.world);
      return thing !== undefined && this.world.journal.trace(`  the user's ${nameOf(thing)}`);
    }]);
  }

  #featureEvents() {
    const { world, world: { random } } = this;
    const commands = Object.entries(COMMANDS).map(([name, [weight, command]]): Event => [
      name,
      weight,
      (at) => this.#hasRoom() && at.exists && this.#daemon.docker(at, (client) => command(client, world)),
    ]);
    const fork = (at: Workspace) => {
      const parent = random.pick(
        world.engine.all("container").filter(({ labels }) => label(labels, "sandbox") === keyOf(at.path)),
      );
      const stack = parent && label(parent.labels, "stack");
      return stack && this.#hasRoom() && at.exists ? this.#daemon.fork(at, stack, 1 + random.below(2)) : false;
    };
    const adopt = () => {
      const source = this.#hasRoom() && adoptable(world);
      return source ? this.#daemon.adopt(source) : false;
    };
    const reset = (at: Workspace) =>
      this.#hasRoom() && at.exists &&
      this.#daemon.reset(at, random.pick(["built", "pulled"]), random.pick(["data", "cache", "target"]));
    const events: Record<string, Event[]> = {
      door: [...commands, ...this.#deeds(DOOR_DEEDS)],
      forks: [["fork", 12, fork]],
      adoption: [["adopt", 8, adopt]],
      clean: [["clean", 8, () => this.#hasRoom() && this.#daemon.clean(namesToClean(world), random.chance(0.5))]],
      reset: [["reset", 8, reset]],
    };
    return this.#features.split(" ").flatMap((feature) => events[feature] ?? []);
  }

  #events(): Event[] {
    const { world } = this;
    const { random, oracle } = world;
    const hasRoom = () => this.#hasRoom();
    const edit = (at: Workspace, change: Partial<Workspace>) => oracle.manifestEdited(Object.assign(at, change));
    return [
      ["run", 22, (at) => hasRoom() && at.exists && this.#daemon.run(at, random.chance(0.7) ? "built" : "pulled")],
      ["pass", 22, () => hasRoom() && this.#daemon.passes < 2 && this.#daemon.pass(random.chance(0.7))],
      ["edit", 6, (at) => at.content = random.below(3)],
      ["pin set", 2, (at) => edit(at, { pinned: random.pick(["data", "cache"]), unpins: random.chance(0.5) })],
      ["pin dropped", 1, (at) => at.pinned !== "nothing" && edit(at, { pinned: "nothing", unpins: false })],
      ["pin ended", 1, (at) => edit(at, { pinned: "nothing", unpins: true })],
      ["done", 5, (at) => this.#daemon.ready && this.#daemon.done(at, false)],
      ["done --pinned", 1, (at) => this.#daemon.ready && this.#daemon.done(at, true)],
      ["workspace deleted", 1, (at) => at.exists && world.deleteWorkspace(at)],
      ["workspace made again", 4, (at) => !at.exists && (at.exists = true)],
      ["disk filled", 2, () => !world.roomy && (world.othersBytes = random.pick([0, 0, 850, 990]))],
      [
        "time passes",
        8,
        () => this.#pass(random.pick([MINUTE, 20 * MINUTE, 2 * HOUR, 3 * HOUR, 25 * HOUR, 4 * DAY, 15 * DAY])),
      ],
      ["clock jumps", 2, () => {
        world.wallTime += random.pick([30 * DAY, -30 * DAY]);
        this.#daemon.parts.store.clock.now();
      }],
      ["PID reused", 2, () => {
        const run = random.pick([...oracle.runs].filter(({ orphaned }) => orphaned));
        return run !== undefined && this.#reuse(run.client.pid);
      }],
      ["crash", 2.5, () => this.#restart()],
      ["database deleted", 0.5, () => this.#loseDatabase()],
      ...this.#deeds(DEEDS),
    ];
  }

  #pass(ms: number) {
    this.world.wallTime += ms;
    this.world.livedTime += ms;
    this.#daemon.parts.livedThrough();
  }

  #reuse(pid: number) {
    this.world.processes.set(pid, "a stranger");
  }

  #restart() {
    this.#daemon.crash();
    this.#daemon = new SimulatedDaemon(this.world, this.#database, this.#sandboxNames);
  }

  #loseDatabase() {
    const { oracle, workspaces, scheduler, stragglers } = this.world;
    this.#database[Symbol.dispose]();
    this.#database = emptyDatabase();
    this.#restart();
    // Deleting a file takes a person longer than the engine takes to finish a call.
    for (const turn of stragglers.keys()) scheduler.take(turn);
    oracle.databaseLost();
    oracle.forgetWhatHasNoMarker();
    this.#rebuilding = true;
    for (const workspace of workspaces) this.#neverSeenGone.add(workspace);
  }

  async #drain() {
    const { scheduler, journal } = this.world;
    const last = journal.step + MOST_STEPS_TO_REST;
    for (await scheduler.settle(); !scheduler.idle; await scheduler.settle()) {
      if (++journal.step > last) return journal.violation("a task goes on for ever");
      scheduler.take();
    }
    if (this.#daemon.tasks > 0) journal.violation("a task waits for ever");
  }
}

/** Runs a scenario and brings it to rest. The journal says what it broke, if anything. */
export async function simulate(scenario: Scenario) {
  using simulation = new Simulation(scenario.seed);
  const { journal } = simulation.world;
  await simulation.live(scenario);
  if (journal.violations.length === 0) await simulation.comeToRest();
  return journal;
}

/** As `simulate`, but throws with the trace and the way to replay it. */
export async function expectSound(scenario: Scenario, traceLines = TRACE_LINES) {
  const journal = await simulate(scenario);
  if (journal.violations.length === 0) return journal;
  const replay = [scenario.seed, scenario.steps, scenario.crashAt].filter((part) => part !== undefined).join(",");
  throw new Error([
    journal.violations[0],
    ...journal.lines.slice(-traceLines),
    `For the whole trace: ${REPLAY_VARIABLE}=${replay} deno test -A tests/simulation`,
  ].join("\n"));
}
