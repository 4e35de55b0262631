// Two checkouts with a Compose project each, on an engine that allows moves. The trash's own files are real.
import { join } from "node:path";
import { exists } from "../../src/base/platform/files.ts";
import { defaultPolicy } from "../../src/config/policy/policy_keys.ts";
import { type Contents, DataOracle, type Role, ROLES } from "./data_oracle.ts";
import { HALF_WRITTEN, type Thing } from "./model_engine.ts";
import { copyingArchiver, DATA_ROOT, movingAccess, MovingEngine, ROOT } from "./model_moves.ts";
import { CLIENTS_TAG, type Moves, ROOMY_POLICY, type Workspace, World } from "./world.ts";

/** The volumes that each service mounts. */
export const SERVICES: Readonly<Record<string, readonly Role[]>> = { db: ROLES, search: ["index"] };

/** The trash flushes each file that it writes, which is slow on a disk. */
const IN_MEMORY = exists("/dev/shm") ? "/dev/shm" : undefined;

export class Checkout {
  readonly workspace: Workspace;
  readonly oracle: DataOracle;

  constructor(readonly engine: MovingEngine, parent: string, readonly project: string) {
    const path = join(parent, project);
    Deno.mkdirSync(join(path, ".git"), { recursive: true });
    Deno.writeTextFileSync(join(path, ".git", "HEAD"), "ref: refs/heads/main\n");
    Deno.writeTextFileSync(join(path, "compose.yaml"), "");
    this.workspace = { path, linked: false, exists: true, content: 0, pinned: "nothing", unpins: false };
    const read = () => Object.fromEntries(ROLES.map((role) => [role, engine.contentOf(this.volume(role))]));
    this.oracle = new DataOracle(project, read);
  }

  volume(role: Role) {
    return `${this.project}_${role}`;
  }

  containerName(service: string) {
    return `${this.project}-${service}-1`;
  }

  containers() {
    return Object.keys(SERVICES).flatMap((one) => this.engine.find("container", this.containerName(one)) ?? []);
  }
}

export class DataWorld extends World {
  override readonly engine: MovingEngine = new MovingEngine(() => this.wallTime);
  override readonly moves: Moves;
  readonly checkouts: readonly [Checkout, Checkout];
  readonly #directory = Deno.realPathSync(Deno.makeTempDirSync({ dir: IN_MEMORY, prefix: "bosn-simulation-" }));
  #writes = 0;

  constructor(seed: number) {
    super(seed);
    const { engine, random, oracle } = this;
    const hasGnuTools = random.chance(0.5);
    this.moves = {
      stateDirectory: join(this.#directory, "state"),
      info: { hasDockersLayout: true, dataRoot: DATA_ROOT },
      access: (wire) => movingAccess(wire, engine, hasGnuTools),
      archiver: (wire) => copyingArchiver(wire, engine),
    };
    this.policy = { ...defaultPolicy(4), ...ROOMY_POLICY };
    this.faultRate = 0;
    this.checkouts = [new Checkout(engine, this.#directory, "shop"), new Checkout(engine, this.#directory, "blog")];
    this.workspaces.splice(0, Infinity, ...this.checkouts.map(({ workspace }) => workspace));
    engine.build("user", CLIENTS_TAG, {});
    // The oracle of deletions knows nothing of vaults. Each checkout's own oracle follows the contents instead.
    oracle.judge = () => {};
    oracle.door.lacksArchive = () => false;
  }

  /** A running service writes to all of its volumes at one instant. */
  serve({ oracle }: Checkout, { state, mounts = [] }: Thing) {
    if (state !== "running") return;
    const serial = ++this.#writes;
    const trees = mounts.map(({ id }) => `${id} ${serial}`);
    const written: Contents = Object.fromEntries(mounts.map(({ id }, index) => [id.split("_")[1], trees[index]]));
    this.journal.count("write", trees.join(", "));
    oracle.overwrite(written, () => {
      for (const [index, volume] of mounts.entries()) this.engine.directories.get(volume)?.set(ROOT, trees[index]!);
    });
  }

  override damage(thing: Thing) {
    if (thing.kind === "container") thing.state = "broken";
    const directory = this.engine.directories.get(thing);
    for (const tree of directory?.keys() ?? []) directory?.set(tree, HALF_WRITTEN);
  }

  override [Symbol.dispose]() {
    super[Symbol.dispose]();
    Deno.removeSync(this.#directory, { recursive: true });
  }
}
