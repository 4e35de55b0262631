// Seeded histories of real git, Docker and Compose commands, judged as their user would. The oracle knows nothing of
// bosn's classes: a file that I wrote to a volume, or into a container that is no Compose service, is still there. If I
// said `done`, `clean` or `down -v`, or removed its worktree, or it was a one-shot, `restore` brings it back.
//
// DATA_SEEDS=FIRST-LAST runs other seeds.
import assert from "node:assert/strict";
import { basename, dirname, join, relative } from "node:path";
import { waitFor } from "../../tools/engine/wait_for.ts";
import { Random } from "../simulation/random.ts";
import {
  composeFile,
  composeProject,
  fileIn,
  loseDatabase,
  manifestWith,
  neglect,
  PINNED,
  rowsIn,
  WRITE,
} from "../support/database.ts";
import { THOROUGH } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { dockerOnly, startQuickEngine } from "../support/engine.ts";
import type { Project } from "../support/project.ts";

const STEPS = 28;
const PROJECTS = {
  ".": composeFile(),
  "docker": composeFile(),
  "shared": composeFile("shop"),
  "unnamed": composeFile().replace("data:/data", "/data").replace(/^volumes:.*/m, ""),
};
const MANIFESTS = [PINNED, manifestWith('volumes.db = { scope = "stack", destination = "/data" }'), manifestWith(""), {
  "bosn.toml": "not [toml",
}];

interface Checkout {
  path: string;
  readonly linked: boolean;
}

interface Written {
  readonly text: string;
  readonly kind: "volume" | "container";
  readonly name: string;
  readonly from: Checkout;
  /** The directory of the Compose project through which it was written. */
  readonly project?: string;
  /** The user has done something after which it may be in the trash. */
  excused: boolean;
}

class History {
  readonly log: string[] = [];
  readonly #random: Random;
  readonly #written: Written[] = [];
  #checkouts: [Checkout, ...Checkout[]];
  #serial = 0;

  constructor(readonly project: Project, seed: number) {
    this.#random = new Random(seed);
    this.#checkouts = [{ path: project.workspace, linked: false }];
  }

  async live() {
    const deeds: [weight: number, (at: Checkout) => Promise<unknown>][] = [
      [8, (at) => this.#writeThroughCompose(at)],
      [6, (at) => this.#writeWithDockerRun(at)],
      [2, (at) => this.#writeToPinnedVolume(at)],
      [
        1,
        (at) =>
          Promise.resolve(this.project.write(this.#random.pick(MANIFESTS)!, relative(this.project.workspace, at.path))),
      ],
      [3, () => this.#stopEverything()],
      [2, (at) => this.#down(at)],
      [3, () => this.#addWorktree()],
      [2, (at) => this.#removeWorktree(at)],
      [2, (at) => this.#move(at)],
      [1, () => this.#useAndDeleteFolder()],
      [2, (at) => this.#done(at)],
      [1, () => this.#clean()],
      [
        1,
        (at) => this.#docker(at, ["system", "prune", "-af", "--volumes"], "at").then(() => this.#excuse(isAnonymous)),
      ],
      [1, () => this.project.ok(["gc"]).then(() => loseDatabase(this.project))],
      [3, () => this.#neglect()],
    ];
    await this.#addWorktree();
    for (let step = 0; step < STEPS; step++) {
      await this.#random.weighted(deeds, ([weight]) => weight)![1](this.#random.pick(this.#checkouts));
    }
    await this.#neglect();
    for (const written of this.#written) await this.#expectReadable(written, "restoring");
  }

  #options(at: Checkout, directory = ".") {
    return { cwd: relative(this.project.workspace, join(at.path, directory)) };
  }

  #bosn(at: Checkout, args: string[]) {
    this.log.push(`${at.path}: bosn ${args.join(" ")}`);
    return this.project.ok(args, this.#options(at));
  }

  /** An IDE's calls go past the door. */
  async #docker(at: Checkout, args: string[], way: "at" | "past", directory = ".") {
    this.log.push(`${join(at.path, directory)}: docker ${args.join(" ")} (${way} the door)`);
    const options = this.#options(at, directory);
    return (await (way === "at"
      ? door(this.project, args, options)
      : this.project.ok(args, { ...options, program: "docker" }))).trim();
  }

  #git(...args: string[]) {
    this.log.push(`git ${args.join(" ")}`);
    return this.project.git("-C", this.#checkouts[0].path, ...args);
  }

  #excuse(applies: (written: Written) => boolean) {
    for (const written of this.#written.filter(applies)) written.excused = true;
  }

  #volumeOf(container: string) {
    return this.project.docker(
      "inspect",
      '--format={{range .Mounts}}{{if eq .Destination "/data"}}{{.Name}}{{end}}{{end}}',
      container,
    );
  }

  async #writeThroughCompose(at: Checkout) {
    const project = this.#random.pick(Object.keys(PROJECTS))!;
    // Only a project that Compose names alike with and without bosn can be reached both ways.
    const way = project === "shared" && this.#random.chance(0.4) ? "past" : "at";
    const text = `row-${++this.#serial}`;
    await this.#docker(at, ["compose", "up", "-d"], way, project);
    const seen = await this.#docker(
      at,
      ["compose", "exec", "-T", "db", "sh", "-c", `echo ${text} >>/data/rows; cat /data/rows`],
      way,
      project,
    );
    const earlier = this.#written.filter((one) => one.project === project);
    for (
      const one of earlier.filter(({ from }) => from === at || project === "shared").filter(({ excused }) => !excused)
    ) {
      assert.ok(seen.split("\n").includes(one.text), `the database lacks ${one.text}`);
    }
    for (const one of earlier.filter(({ from }) => from !== at && project !== "shared")) {
      assert.ok(!seen.split("\n").includes(one.text), `the database has ${one.text}, which is another checkout's`);
    }
    const name = await this.#volumeOf(await this.#docker(at, ["compose", "ps", "-q", "db"], way, project));
    this.#written.push({ text, kind: "volume", name, from: at, project, excused: false });
  }

  async #writeWithDockerRun(at: Checkout) {
    const random = this.#random;
    const text = `row-${++this.#serial}`;
    const style = random.pick(["one-shot", "terminal", "named", "service", "restarting"] as const);
    const flags = {
      "one-shot": [],
      "terminal": ["-t"],
      "named": [`--name=${text}`],
      "service": ["-d", "--stop-signal=KILL"],
      "restarting": ["-d", "--stop-signal=KILL", "--restart=always"],
    }[style];
    const volume = random.pick(["/data", `${text}:/data`, "common:/data"]);
    const line = `echo ${text} >/own; echo ${text} >>/data/rows${flags.includes("-d") ? "; sleep 600" : ""}`;
    const run = [
      "run",
      ...flags,
      `--label=test=${text}`,
      "--network=none",
      "-v",
      volume,
      this.project.engine.baseImage,
      "sh",
      "-c",
      line,
    ];
    await this.#docker(at, run, random.chance(0.2) ? "past" : "at");

    const name = await this.project.docker("ps", "--all", `--filter=label=test=${text}`, "--format={{.Names}}");
    const inVolume = { text, kind: "volume", name: await this.#volumeOf(name), from: at } as const;
    await waitFor("the write", async () => (await rowsIn(this.project, inVolume.name))?.includes(text));
    this.#written.push(
      { text, kind: "container", name, from: at, excused: style === "one-shot" },
      { ...inVolume, excused: style === "one-shot" && volume === "/data" },
    );
  }

  async #writeToPinnedVolume(at: Checkout) {
    const text = `row-${++this.#serial}`;
    this.project.write(PINNED, relative(this.project.workspace, at.path));
    await this.#bosn(at, ["run", "--", ...WRITE, text]);
    for (const name of await this.project.owned("volume")) {
      const hasRow = (await rowsIn(this.project, name))?.split("\n").includes(text);
      if (hasRow) this.#written.push({ text, kind: "volume", name, from: at, excused: false });
    }
  }

  /** As a reboot does. */
  async #stopEverything() {
    const running = (await this.project.docker("ps", "--quiet")).split("\n").filter(Boolean);
    this.log.push("every container is stopped");
    if (running.length > 0) await this.project.engine.docker(["stop", "--time=0", ...running], { check: false });
  }

  async #down(at: Checkout) {
    const project = this.#random.pick(Object.keys(PROJECTS))!;
    // Plain Docker too gives a service new anonymous volumes after a `down`.
    const withVolumes = project === "unnamed" || this.#random.chance(0.5);
    await this.#docker(at, ["compose", "down", ...withVolumes ? ["-v"] : []], "at", project);
    if (withVolumes) this.#excuse((one) => one.project === project && (one.from === at || project === "shared"));
  }

  async #addWorktree() {
    const path = join(this.project.root, `tree${++this.#serial}`);
    await this.#git("worktree", "add", "-q", "--detach", path);
    this.#checkouts.push({ path, linked: true });
  }

  async #removeWorktree(at: Checkout) {
    if (!at.linked) return;
    if (this.#random.chance(0.5)) await this.#git("worktree", "remove", "--force", at.path);
    else {
      this.log.push(`rm -r ${at.path}`);
      Deno.removeSync(at.path, { recursive: true });
    }
    this.#checkouts.splice(this.#checkouts.indexOf(at), 1);
    this.#excuse((one) => one.from === at && one.project !== "shared");
  }

  /** A worktree is moved with `mv`, and may be out of sight for a month before its user is back in it. */
  async #move(at: Checkout) {
    if (!at.linked) return;
    const path = join(this.project.root, `elsewhere${++this.#serial}`, basename(at.path));
    this.log.push(`mv ${at.path} ${path}`);
    Deno.mkdirSync(dirname(path));
    Deno.renameSync(at.path, path);
    at.path = path;
    if (this.#random.chance(0.5)) await neglect(this.project);
    await this.#git("worktree", "repair", path);
    await this.#docker(at, ["ps"], "at");
  }

  async #useAndDeleteFolder() {
    const folder = { path: join(this.project.root, `download${++this.#serial}`), linked: false };
    Deno.mkdirSync(folder.path);
    await this.#writeWithDockerRun(folder);
    Deno.removeSync(folder.path);
  }

  async #done(at: Checkout) {
    const flags = this.#random.pick([[], [], ["--data"], ["--pinned"], ["--keep-data"], ["--dry-run"]]);
    await this.#bosn(at, ["done", ...flags]);
    const reachesData = ["--data", "--pinned"].includes(flags[0]) || (flags.length === 0 && at.linked);
    if (reachesData) this.#excuse((one) => one.project === "shared" ? !at.linked : one.from === at);
  }

  async #clean() {
    await this.#bosn(this.#checkouts[0], ["clean", "--orphans", "--apply"]);
    this.#excuse(isAnonymous);
  }

  async #neglect() {
    this.log.push("a month, and then pressure");
    await neglect(this.project);
    for (const written of this.#written) if (!written.excused) await this.#expectReadable(written, "in place");
  }

  async #expectReadable({ text, kind, name }: Written, how: "in place" | "restoring") {
    const { project } = this;
    const holds = async (one: string) =>
      (await (kind === "volume" ? rowsIn(project, one) : fileIn(project, one, "/own")))?.split("\n").includes(text);
    if (await holds(name)) return;
    const { archives } = how === "restoring" ? await project.json(["trash"]) : { archives: [] };
    for (const { id } of archives.filter((one) => one.kind === kind && one.name === name)) {
      const copy = `copy-${++this.#serial}`;
      await project.ok(["restore", id, "--as", copy]);
      if (await holds(copy)) return;
    }
    assert.fail(`${text} cannot be read from the ${kind} ${name}, ${how}`);
  }
}

function isAnonymous({ kind, name }: Written) {
  return kind === "volume" && name.length === 64;
}

const [first = 0, last = first] = (Deno.env.get("DATA_SEEDS") ?? (THOROUGH ? "0-1" : "1")).split("-").map(Number);

for (let seed = first; seed <= last; seed++) {
  Deno.test(
    dockerOnly(
      "Compose is not tested there",
      `ordinary work never costs anyone their data (seed ${seed})`,
      async () => {
        await using engine = await startQuickEngine();
        const files = Object.entries(PROJECTS).map(([directory, text]) => [`${directory}/compose.yaml`, text]);
        await using project = await composeProject(engine, { ...Object.fromEntries(files), ...PINNED });
        await project.addWorktrees();
        const history = new History(project, seed);
        await history.live().catch((cause) =>
          Promise.reject(new Error(`${cause.message}\n${history.log.join("\n")}`, { cause }))
        );
      },
    ),
  );
}
