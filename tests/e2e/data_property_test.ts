// Seeded histories of real git operations, manifest edits, Compose calls, `done` and pressure, judged as a user would:
// what I wrote as data from a checkout is still there, unless I said `done` in that checkout, named the volume myself,
// or deleted that linked worktree.
//
// DATA_SEEDS=FIRST-LAST runs other seeds.
import assert from "node:assert/strict";
import { basename, dirname } from "node:path";
import { DAY } from "../../src/base/clock.ts";
import { Random } from "../simulation/random.ts";
import { composeFile, composeProject, loseDatabase, manifestWith, PINNED, READ, SQUEEZE } from "../support/database.ts";
import { dockerOnly, type PrivateEngine, startQuickEngine } from "../support/engine.ts";
import type { Project } from "../support/project.ts";

const STEPS = 30;
const PROJECTS = { ".": composeFile(), "docker": composeFile(), "shared": composeFile("shop") };
const MANIFESTS = [PINNED, manifestWith('volumes.db = { scope = "stack", destination = "/data" }'), manifestWith(""), {
  "bosn.toml": "not [toml",
}];

type Store = keyof typeof PROJECTS | "pinned";

interface Checkout {
  path: string;
  readonly linked: boolean;
  pinned: boolean;
}

interface Row {
  readonly text: string;
  /** The checkout whose project or manifest it went into. Undefined for the project that they all share. */
  readonly of: Checkout | undefined;
  readonly store: Store;
  /** Each of these must let go of it before it may be missing. */
  readonly promisedTo: Set<Checkout>;
}

class History {
  readonly log: string[] = [];
  readonly #random: Random;
  readonly #keepsWorktreeData: boolean;
  readonly #main: Checkout;
  readonly #freedPaths: string[] = [];
  #checkouts: Checkout[];
  #rows: Row[] = [];
  #serial = 0;

  constructor(readonly project: Project, readonly engine: PrivateEngine, seed: number) {
    this.#random = new Random(seed);
    this.#main = { path: project.workspace, linked: false, pinned: true };
    this.#checkouts = [this.#main];
    // By default a worktree's Compose volumes are caches, so only its pins count as data.
    this.#keepsWorktreeData = seed % 2 === 1;
    project.policy(
      `door_data = "${this.#keepsWorktreeData ? "keep" : "auto"}"\nfree_space_floor = 0\nfree_space_reserve = 0`,
    );
  }

  async live() {
    const events: [number, (at: Checkout) => Promise<unknown> | unknown][] = [
      [7, (at) => this.#writeThroughCompose(at)],
      [3, (at) => this.#writeThroughManifest(at)],
      [2, (at) => this.#editManifest(at)],
      [3, () => this.#addWorktree()],
      [2, (at) => this.#move(at)],
      [2, (at) => this.#removeWorktree(at)],
      [3, (at) => this.#done(at)],
      [1.5, (at) => this.#down(at)],
      [2, () => this.#squeeze()],
      [1, () => this.#note("database lost") && this.project.endpoint && loseDatabase(this.project)],
    ];
    await this.#addWorktree();
    for (let step = 0; step < STEPS; step++) {
      await this.#random.weighted(events, ([weight]) => weight)![1](this.#random.pick(this.#checkouts));
      const stored = this.#storedRows();
      assert.deepEqual(
        this.#rows.filter(({ text }) => !stored.includes(text)).map(({ text }) => text),
        [],
        "rows were lost",
      );
    }
    await this.#squeeze();
    for (const [, [{ of = this.#main, store }]] of Map.groupBy(this.#rows, (row) => `${row.of?.path} ${row.store}`)) {
      if (!this.#checkouts.includes(of)) continue;
      if (store === "pinned") this.#setManifest(of, PINNED);
      await (store === "pinned" ? this.#runInManifest(of) : this.#runInCompose(of, of, store));
    }
  }

  #note(text: string) {
    return this.log.push(text.replaceAll(`${this.project.root}/`, ""));
  }

  #storedRows() {
    const volumes = `${this.engine.dataRoot}/volumes`;
    return [...Deno.readDirSync(volumes)].filter(({ isDirectory }) => isDirectory).flatMap(({ name }) => {
      try {
        return Deno.readTextFileSync(`${volumes}/${name}/_data/rows`).split("\n");
      } catch {
        return [];
      }
    });
  }

  #in(at: Checkout, below = ".") {
    return { cwd: `${at.path.replace(this.project.root, "..")}/${below}` };
  }

  #git(...args: string[]) {
    this.#note(`git ${args.join(" ")}`);
    return this.project.ok(args, { ...this.#in(this.#main), program: "git" });
  }

  /** Its own rows must all be seen, and no row that went into another checkout's store. */
  #judge(seen: string, of: Checkout | undefined, store: Store) {
    const lines = seen.trim().split("\n").filter((line) => line !== "empty");
    const expected = this.#rows.filter((row) => row.of === of && row.store === store).map(({ text }) => text);
    assert.deepEqual(expected.filter((text) => !lines.includes(text)), [], "rows are out of the user's reach");
    assert.deepEqual(lines.filter((line) => !line.endsWith(this.#ownerTag(of, store))), [], "rows of another checkout");
  }

  readonly #tags = new Map<Checkout | undefined, number>();

  #ownerTag(of: Checkout | undefined, store: Store) {
    return `-of-${this.#tags.getOrInsert(of, this.#tags.size)}-${store}`;
  }

  /** Calls Compose for the owner's file in one of the ways that people do, from the caller's checkout. */
  #compose(caller: Checkout, owner: Checkout, store: Store, args: string[]) {
    const [file, directory] = [`${owner.path}/${store}/compose.yaml`, `${owner.path}/${store}`];
    const [how, argv, options] = this.#random.pick(
      [
        ["bosn docker -f", [":docker", "compose", "-f", file, ...args], this.#in(caller)],
        ["wrap -f", [":wrap", "--", "docker", "compose", "-f", file, ...args], this.#in(caller, "docker")],
        caller === owner
          ? ["wrap elsewhere, then cd", [
            ":wrap",
            "--",
            "sh",
            "-c",
            'cd "$0" && docker compose "$@"',
            directory,
            ...args,
          ], this.#in(this.#random.pick(this.#checkouts))]
          : [
            "--project-directory",
            [":docker", "compose", "--project-directory", directory, ...args],
            this.#in(caller),
          ],
      ] as const,
    );
    this.#note(`compose ${args[0]} ${args.at(-1)} for ${directory} from ${caller.path} by ${how}`);
    return this.project.ok([...argv], options);
  }

  async #runInCompose(caller: Checkout, owner: Checkout, store: Store, row?: string) {
    const script = `${READ[2]}; [ -z "$0" ] || echo "$0" >>/data/rows`;
    const running = this.#random.chance(0.4);
    if (running) await this.#compose(caller, owner, store, ["up", "-d"]);
    const verb = running ? ["exec", "-T"] : ["run", "--rm", "-T"];
    const seen = await this.#compose(caller, owner, store, [...verb, "db", "sh", "-c", script, row ?? ""]);
    this.#judge(seen, store === "shared" ? undefined : owner, store);
  }

  async #writeThroughCompose(caller: Checkout) {
    const owner = this.#random.chance(0.7) ? caller : this.#random.pick(this.#checkouts);
    const store = this.#random.pick([".", "docker", "shared"] as const);
    const of = store === "shared" ? undefined : owner;
    const text = `row${++this.#serial}${this.#ownerTag(of, store)}`;
    await this.#runInCompose(caller, owner, store, text);
    const promisedTo = new Set([caller, owner].filter(({ linked }) => !linked || this.#keepsWorktreeData));
    if (promisedTo.size > 0) this.#rows.push({ text, of, store, promisedTo });
  }

  async #runInManifest(at: Checkout, row?: string) {
    this.#note(`run ${row} in ${at.path}`);
    this.#judge(
      await this.project.sh(`${READ[2]}; ${row ? `echo ${row} >>/data/rows` : ""}`, this.#in(at)),
      at,
      "pinned",
    );
  }

  async #writeThroughManifest(at: Checkout) {
    if (!at.pinned) {
      return this.#note(`run without the pin in ${at.path}`) &&
        await this.project.bosn(["run", "--", "true"], this.#in(at));
    }
    const text = `row${++this.#serial}${this.#ownerTag(at, "pinned")}`;
    await this.#runInManifest(at, text);
    this.#rows.push({ text, of: at, store: "pinned", promisedTo: new Set([at]) });
  }

  #setManifest(at: Checkout, files: Record<string, string>) {
    this.project.write(files, this.#in(at).cwd);
    at.pinned = files === PINNED;
  }

  #editManifest(at: Checkout) {
    const files = this.#random.pick([PINNED, ...MANIFESTS]);
    this.#note(`manifest of ${at.path}: ${JSON.stringify(files["bosn.toml"])}`);
    this.#setManifest(at, files);
  }

  #newPath() {
    const { root } = this.project;
    const name = `tree${++this.#serial}`;
    const reused = this.#freedPaths.length > 0 && this.#random.chance(0.7) ? this.#freedPaths.pop() : undefined;
    const path = reused ??
      this.#random.pick([
        `${root}/${name}`,
        `${this.#main.path}/.trees/${name}`,
        `${root}/${name}/${basename(this.#main.path)}`,
      ]);
    Deno.mkdirSync(dirname(path), { recursive: true });
    return path;
  }

  async #addWorktree() {
    const path = this.#newPath();
    await this.#git("worktree", "add", "-q", "--detach", path);
    this.#checkouts.push({ path, linked: true, pinned: true });
  }

  async #move(at: Checkout) {
    const from = at.path;
    if (at.linked) {
      await this.#git("worktree", "move", from, at.path = this.#newPath());
      return this.#freedPaths.push(from);
    }
    const to = `${this.project.root}/main${++this.#serial}`;
    this.#note(`mv ${from} ${to}`);
    Deno.renameSync(from, to);
    const moved = (path: string) => path === from || path.startsWith(`${from}/`) ? to + path.slice(from.length) : path;
    for (const checkout of this.#checkouts) checkout.path = moved(checkout.path);
    this.#freedPaths.splice(0, Infinity, ...this.#freedPaths.map(moved));
    await this.#git("worktree", "repair", ...this.#checkouts.filter(({ linked }) => linked).map(({ path }) => path));
  }

  #letGo(by: Checkout, applies: (row: Row) => boolean) {
    for (const row of this.#rows.filter(applies)) row.promisedTo.delete(by);
    this.#rows = this.#rows.filter(({ promisedTo }) => promisedTo.size > 0);
  }

  async #removeWorktree(at: Checkout) {
    if (!at.linked) return;
    await this.#git("worktree", "remove", "--force", at.path);
    this.#checkouts = this.#checkouts.filter((other) => other !== at);
    this.#freedPaths.push(at.path);
    this.#letGo(at, () => true);
  }

  async #done(at: Checkout) {
    const flags = this.#random.pick([[], [], ["--pinned"], ["--keep-data"], ["--dry-run"]]);
    this.#note(`done ${flags} in ${at.path}`);
    await this.project.ok(["done", ...flags], this.#in(at, this.#random.pick([".", "docker"])));
    if (flags[0] === "--pinned") this.#letGo(at, () => true);
    // A pin that the manifest has lacked for longer than its grace is kept data.
    else if (flags.length === 0) this.#letGo(at, ({ store }) => store !== "pinned" || !at.pinned);
  }

  async #down(at: Checkout) {
    const store = this.#random.pick([".", "docker", "shared"] as const);
    await this.#compose(at, at, store, ["down", "-v"]);
    this.#rows = this.#rows.filter((row) => row.store !== store || (store !== "shared" && row.of !== at));
  }

  async #squeeze() {
    this.#note("40 days, then pressure");
    await this.project.ok(["gc"], { cwd: ".." });
    await this.project.age(40 * DAY);
    await this.project.ok(SQUEEZE, { cwd: ".." });
  }
}

const [first = 0, last = first] = (Deno.env.get("DATA_SEEDS") ?? "0-1").split("-").map(Number);

Deno.test(dockerOnly("Compose is not tested there", "ordinary work never costs anyone their data", async (t) => {
  for (let seed = first; seed <= last; seed++) {
    await t.step(`seed ${seed}`, async () => {
      await using engine = await startQuickEngine();
      const files = Object.entries(PROJECTS).map(([directory, text]) => [`${directory}/compose.yaml`, text]);
      await using project = await composeProject(engine, { ...Object.fromEntries(files), ...PINNED });
      await project.addWorktrees();
      const history = new History(project, engine, seed);
      await history.live().catch((cause) =>
        Promise.reject(new Error(`${history.log.join("\n")}\n${cause.message}`, { cause }))
      );
    });
  }
}));
