import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { HOUR } from "../../src/base/clock.ts";
import { sha256 } from "../../src/base/hash.ts";
import { MIB } from "../../src/base/units.ts";
import { adoptionFindings } from "../../src/cli/doctor/adoption_findings.ts";
import { connectEngine } from "../../src/engine/engine.ts";
import { statePaths } from "../../src/platform/state_paths.ts";
import { Registry } from "../../src/registry/registry.ts";
import { dockerOnly, type PrivateEngine, startQuickEngine } from "../support/engine.ts";
import { LABEL, Project, waitFor } from "../support/project.ts";

const OTHER = "11111111-1111-4111-8111-111111111111";
const PYTHON = "22222222-2222-4222-8222-222222222222";
const SHARED = "bosn-m-tools-shared";
const STACK = {
  "bosn.toml": `
[stack.app]
image = "$BASE"
family = "tools"
volumes.cache = { scope = "stack", destination = "/cache" }
volumes.shared = { scope = "machine", destination = "/shared" }
`,
};

const FILL = `
mkdir -p deep/er empty; head -c 300000 /dev/urandom > deep/er/data; echo warm > mark; echo x > tool; mkfifo pipe
ln deep/er/data hard; ln -s deep/er/data soft; ln -s /nowhere dangling; echo long > deep/${
  "n".repeat(200)
}; echo y > 'é ü'
chown 1234:5678 tool; chmod 4755 tool; chown -h 7:8 soft; chmod 1777 empty; touch -d @1000000000 mark
chown 1001:1002 .; chmod 2750 .`;
const DESCRIBE = `
find . -printf '%p %y %U:%G %m %n %l %Ts\\n' | sort; find . -type f -exec sha256sum {} + | sort; find . -samefile hard | sort`;

type Labels = Record<string, string>;

/** A project on an engine that only these tests use, which is emptied afterwards. */
class Scene implements AsyncDisposable {
  private constructor(readonly engine: PrivateEngine, readonly project: Project) {}

  static async on(engine: PrivateEngine) {
    const project = await Project.create(STACK, { engine });
    project.env.XDG_STATE_HOME = `${project.root}/xdg`;
    return new Scene(engine, project);
  }

  /** As Python bosn writes them: without a name. */
  marks(registry: string, change: Labels = {}): Labels {
    const marks = {
      registry,
      kind: "volume",
      stack: "app",
      generation: `sha256:${"a".repeat(64)}`,
      scope: "machine",
      workspace: this.project.workspace,
      created: "2025-01-01T00:00:00Z",
      ...change,
    };
    return Object.fromEntries(Object.entries(marks).map(([key, value]) => [`${LABEL}.${key}`, value]));
  }

  /** Returns the description of its content. */
  async volume(name: string, labels: Labels, flags: string[] = []) {
    await this.project.docker("volume", "create", ...labelFlags(labels), ...flags, name);
    this.inVolume(name, FILL);
    return this.describe(name);
  }

  /** On the engine's disk, so that the comparison does not rest on the archive API that the copy uses. */
  inVolume(name: string, script: string) {
    return execFileSync("sh", ["-ec", script], { cwd: `${this.engine.dataRoot}/volumes/${name}/_data` }).toString();
  }

  describe(name: string) {
    return this.inVolume(name, DESCRIBE);
  }

  async objects() {
    const address = { transport: "unix", path: this.engine.socketPath } as const;
    return (await connectEngine([{ address, origin: "the test" }], 20_000)).objects;
  }

  async labels(name: string) {
    return (await (await this.objects()).volume(name))?.labels;
  }

  async leftovers() {
    const { containers, volumes, images } = await (await this.objects()).list();
    return [...containers, ...volumes, ...images].flatMap(({ names }) => names.length > 0 ? names : ["untagged"])
      .filter((name) => /^(bosn-transfer-|untagged)/.test(name));
  }

  async assertAdopted(name: string, content: string) {
    assert.equal(this.describe(name), content);
    assert.equal((await this.labels(name))?.[`${LABEL}.registry`], this.project.registryId);
    assert.deepEqual(await this.leftovers(), []);
  }

  /** The commands that `doctor` gives, by check. */
  async advice() {
    const paths = statePaths({ os: "linux" }, this.project.state);
    using registry = Registry.openForReading(paths);
    const call = { paths, host: { os: "linux", env: this.project.env, uid: 0, gid: 0 } };
    const findings = adoptionFindings(call as never, await (await this.objects()).list(), registry);
    return findings.map(({ check, commands }) =>
      `${check}: ${commands?.[0].replace(` --state-dir ${paths.root}`, "")}`
    );
  }

  async killAt(point: string, args: string[]) {
    const pause = this.project.pauseAt(`relabel-${point}`);
    const adopting = this.project.spawn(["adopt", ...args]);
    await pause.reached();
    await this.project.killDaemon();
    pause.release();
    assert.notEqual((await adopting.end()).code, 0);
  }

  deleteDatabase() {
    execFileSync("sh", ["-c", "rm bosn.sqlite3*"], { cwd: this.project.state });
  }

  async [Symbol.asyncDispose]() {
    await this.project[Symbol.asyncDispose]();
    const objects = await this.objects();
    const { containers, volumes } = await objects.list();
    if (containers.length > 0) await this.engine.docker(["rm", "-f", ...containers.map(({ id }) => id)]);
    await Promise.all(volumes.map(({ id }) => objects.removeVolume(id)));
  }
}

function labelFlags(labels: Labels) {
  return Object.entries(labels).map(([key, value]) => `--label=${key}=${value}`);
}

const TRANSFER = ["--transfer", `volume:${SHARED}`];

const cases: Record<string, (scene: Scene, project: Project) => Promise<void>> = {
  async "a transfer changes the owner only, refuses what it must, and replaces our stand-in"(scene, project) {
    const labels = { ...scene.marks(OTHER, { name: SHARED }), extra: "kept" };
    const content = await scene.volume(SHARED, labels);
    await scene.volume("bosn-m-unlabelled", {});
    await scene.volume("held", scene.marks(OTHER));
    await scene.volume("in-memory", scene.marks(OTHER), ["-o", "type=tmpfs", "-o", "device=tmpfs"]);
    await project.docker("create", "--name=holder", "-v", "held:/v", scene.engine.baseImage, "true");
    for (const selector of ["container:holder", "volume:absent", "volume:bosn-m-unlabelled", "volume:in-memory"]) {
      await project.fails("adopt.failed", ["adopt", ...TRANSFER, "--transfer", selector]);
    }
    assert.match((await project.fails("adopt.in_use", ["adopt", "--transfer", "volume:held"])).message, /holder/);

    const command = await project.holdSandbox();
    await project.fails("adopt.in_use", ["adopt", ...TRANSFER]);
    await command.end();
    assert.deepEqual(await scene.labels(SHARED), labels);
    await project.fails("adopt.failed", ["adopt", "--from-registry", OTHER]);
    await project.fails("adopt.ambiguous", ["adopt"]);

    assert.deepEqual(await project.json(["adopt", ...TRANSFER, "--from-registry", OTHER]), {
      ok: true,
      adopted: [],
      transferred: [SHARED],
      registry_id: project.registryId,
    });
    await scene.assertAdopted(SHARED, content);
    assert.deepEqual(await scene.labels(SHARED), { ...labels, [`${LABEL}.registry`]: project.registryId });
    assert.equal(await project.sh("cat /shared/mark"), "warm");
    assert.deepEqual((await project.owned("volume")).filter((name) => name.startsWith("bosn-m")), [SHARED]);
    await project.fails("adopt.failed", ["adopt", ...TRANSFER]);
    assert.deepEqual(await scene.labels("held"), scene.marks(OTHER));
  },

  async "a relabel resumes after a kill at every step, a prune, and the loss of the database"(scene, project) {
    const points = ["recorded", "held", "copied", "sealed", "source-removed", "recreated", "filled", "unsealed"];
    for (const point of points) {
      const content = await scene.volume(point, scene.marks(OTHER, { scope: "stack" }));
      const args = ["--transfer", `volume:${point}`];
      await scene.killAt(point, args);
      assert.ok((await scene.advice()).includes(`relabel: bosn adopt ${args.join(" ")}`));
      if (point === "filled") scene.inVolume(point, "rm deep/er/data");
      if (point !== "recorded") await project.docker("volume", "prune", "--force");
      scene.deleteDatabase();
      assert.deepEqual((await project.json(["adopt", ...args])).transferred, [point]);
      await scene.assertAdopted(point, content);
    }
  },

  async "a command waits for a relabel, and a collection takes no part of it"(scene, project) {
    const content = await scene.volume(SHARED, scene.marks(OTHER));
    const pause = project.pauseAt("relabel-recreated");
    const filled = project.pauseAt("relabel-filled");
    const adopting = project.spawn(["adopt", ...TRANSFER]);
    await pause.reached();
    const claimed = project.pauseAt("hashed");
    const command = project.spawn(["run", "cat", "/shared/mark"]);
    await claimed.reached();
    claimed.release();
    pause.release();
    await filled.reached();
    await project.ok(["gc", "--apply", "--free=1TiB"]);
    assert.deepEqual(await project.owned("container"), []);
    filled.release();
    assert.equal((await adopting.end()).code, 0);
    assert.equal((await command.end()).stdout, "warm\n");
    await scene.assertAdopted(SHARED, content);
  },

  async "a damaged copy or a changed source leaves the source in place"(scene, project) {
    await scene.volume(SHARED, scene.marks(OTHER));
    for (const point of ["copied", "sealed"]) {
      const pause = project.pauseAt(`relabel-${point}`);
      const failing = project.fails("adopt.failed", ["adopt", ...TRANSFER]);
      await pause.reached();
      const staging = (await scene.leftovers()).find((name) => /^bosn-transfer-\w+$/.test(name))!;
      if (point === "copied") scene.inVolume(staging, "chmod u-s data/tool");
      else scene.inVolume(SHARED, "echo late > new");
      const content = scene.describe(SHARED);
      pause.release();
      await failing;
      assert.equal(scene.describe(SHARED), content);
      assert.deepEqual(await scene.labels(SHARED), scene.marks(OTHER));
      assert.deepEqual(await scene.leftovers(), []);
    }
  },

  async "a resume that fails keeps the copy, hides the half-filled volume, and lets other work go on"(scene, project) {
    const content = await scene.volume(SHARED, scene.marks(OTHER));
    await scene.killAt("recreated", TRANSFER);
    await project.docker("create", "--name=intruder", "-v", `${SHARED}:/v`, scene.engine.baseImage, "true");
    await project.ok(["gc", "--apply", "--free=1TiB"]);
    await project.fails("adopt.in_use", ["adopt", ...TRANSFER]);
    const command = project.spawn(["run", "sh", "-c", "echo cold > /shared/mark"]);
    await project.docker("rm", "intruder");
    assert.equal((await command.end()).code, 0);
    assert.notEqual((await scene.labels(SHARED))?.[`${LABEL}.created`], "2025-01-01T00:00:00Z");
    await project.ok(["adopt", ...TRANSFER]);
    await scene.assertAdopted(SHARED, content);
  },

  async "a volume that its tool made anew does not cost the copy"(scene, project) {
    const labels = { "io.zccache.perf-local.managed": "true", "io.zccache.perf-local.workspace": "/src" };
    const content = await scene.volume("cache", labels);
    const args = ["--legacy", "zccache", "--yes"];
    await scene.killAt("source-removed", args);
    await project.docker("volume", "create", ...labelFlags(labels), "cache");
    const { message, next } = await project.fails("adopt.legacy_relabel_failed", ["adopt", ...args]);
    assert.match(message, /staging volume bosn-transfer-/);
    assert.match(next, /docker volume rm cache/);
    await project.docker("volume", "rm", "cache");
    assert.deepEqual((await project.json(["adopt", ...args])).adopted, ["cache"]);
    await scene.assertAdopted("cache", content);
  },

  async "legacy volumes qualify by label, need --yes, and stay quiet for a day"(scene, project) {
    const soldr = { "io.soldr.perf-local.managed": "true", "io.soldr.perf-local.source-root": project.workspace };
    const content = await scene.volume("target", soldr);
    await scene.volume("old", { ...soldr, "io.soldr.perf-local.schema": "1" });
    await scene.volume("soldr-perf-local-target", {});
    await project.docker("create", "--name=runner", ...labelFlags(soldr), scene.engine.baseImage, "true");
    assert.deepEqual(await scene.advice(), ["legacy: bosn adopt --legacy soldr --yes"]);

    await project.fails("adopt.unknown_legacy_family", ["adopt", "--legacy", "bazel"]);
    const plan = await project.fails("adopt.confirmation_required", ["adopt", "--legacy", "soldr", ...TRANSFER]);
    assert.deepEqual([plan.would_adopt, plan.skipped_immutable, plan.applied, plan.exit], [
      ["target"],
      ["runner"],
      false,
      1,
    ]);
    assert.deepEqual(await scene.labels("target"), soldr);

    await project.ok(["done"]);
    const { refused, ...report } = await project.json(["adopt", "--legacy", "soldr", "--yes"]);
    assert.deepEqual(report, {
      ok: true,
      adopted: ["target"],
      skipped_immutable: ["runner"],
      family: "soldr",
      registry_id: project.registryId,
      applied: true,
    });
    assert.deepEqual(refused.map(({ name }: Labels) => name), ["old"]);
    await scene.assertAdopted("target", content);

    project.policy("free_space_floor = 0\nfree_space_reserve = 0\nwarm_volume_ttl = 60");
    for (const [hours, left] of [[23, ["target"]], [2, []]] as const) {
      await project.age(hours * HOUR);
      await project.ok(["gc", "--apply"]);
      assert.deepEqual(await project.owned("volume"), left);
    }
    assert.ok(await scene.labels("old") && await scene.labels("soldr-perf-local-target"));
  },

  async "an empty registry takes a lost one's id, and finishes its relabel"(scene, project) {
    assert.match(await project.ok(["adopt"]), /Nothing to adopt/);
    await project.fails("adopt.failed", ["adopt", "--from-registry", OTHER]);
    await project.sh("echo warm > /cache/mark");
    const content = await scene.volume("moving", scene.marks(OTHER));
    await scene.killAt("recreated", ["--transfer", "volume:moving"]);
    const [lost, before] = [project.registryId, await project.everything()];
    scene.deleteDatabase();
    Deno.removeSync(`${project.state}/bosn.id`);
    assert.deepEqual(await scene.advice(), [`registries: bosn adopt --from-registry ${lost}`]);

    const { adopted, registry_id } = await project.json(["adopt"]);
    assert.deepEqual([registry_id, project.registryId], [lost, lost]);
    assert.deepEqual(adopted, [...before.containers, ...before.volumes].sort());
    await scene.assertAdopted("moving", content);
    assert.equal(await project.sh("cat /cache/mark"), "warm");
  },

  async "--python keeps Python's warm volumes in a registry that is in use"(scene, project) {
    const cache = `bosn-s-app-${sha256(project.workspace).slice(0, 10)}-cache`;
    const content = await scene.volume(SHARED, scene.marks(PYTHON));
    await scene.volume(cache, scene.marks(PYTHON, { scope: "stack" }));
    await scene.volume("spec", scene.marks(PYTHON, { scope: "spec" }));
    await scene.volume("anothers", scene.marks(OTHER));
    const sandbox = "bosn-app-0123456789abcdef";
    const flags = [
      "--rm",
      `--name=${sandbox}`,
      "--stop-signal=KILL",
      ...labelFlags(scene.marks(PYTHON, { kind: "container" })),
    ];
    await project.docker(
      "run",
      "-d",
      ...flags,
      "-v",
      `${SHARED}:/a`,
      "-v",
      `${cache}:/b`,
      scene.engine.baseImage,
      "sleep",
      "600",
    );
    const directory = `${project.env.XDG_STATE_HOME}/bosn`;
    Deno.mkdirSync(directory, { recursive: true });
    using database = new DatabaseSync(`${directory}/registry.sqlite3`);
    database.exec(
      `PRAGMA journal_mode = WAL; CREATE TABLE meta (key, value); INSERT INTO meta VALUES ('registry_id', '${PYTHON}')`,
    );
    const files = () => execFileSync("sh", ["-c", "stat -c '%n %s %y' *"], { cwd: directory }).toString();
    const untouched = files();

    assert.equal(await project.sh("ls /shared /cache | grep -c mark || true"), "0");
    assert.ok((await scene.advice()).includes("python: bosn adopt --python"));
    await project.docker("exec", "-d", sandbox, "sh", "-c", "until [ -e /end ]; do sleep 0.05; done");
    await project.fails("adopt.in_use", ["adopt", "--python"]);
    await project.docker("exec", sandbox, "touch", "/end");
    await waitFor("Python's command to end", async () => !await (await scene.objects()).hasOthersExec(sandbox));

    assert.deepEqual((await project.json(["adopt", "--python"])).transferred, [SHARED, cache]);
    await scene.assertAdopted(SHARED, content);
    assert.equal(await project.sh("cat /shared/mark /cache/mark"), "warm\nwarm");
    assert.deepEqual(await project.owned("volume"), [SHARED, cache]);
    assert.deepEqual(await scene.labels("anothers"), scene.marks(OTHER));
    assert.deepEqual(await scene.labels("spec"), scene.marks(PYTHON, { scope: "spec" }));
    assert.equal(files(), untouched);
  },

  async "without room nothing is copied, and Python's id can be taken instead"(scene, project) {
    await scene.volume(SHARED, scene.marks(PYTHON));
    scene.inVolume(SHARED, "fallocate -l 140M big");
    await project.fails("adopt.no_space", ["adopt", "--python"]);
    assert.deepEqual(await scene.leftovers(), []);
    assert.ok(existsSync(`${scene.engine.dataRoot}/volumes/${SHARED}/_data/big`));
    assert.deepEqual((await project.json(["adopt", "--from-registry", PYTHON])).adopted, [SHARED]);
    assert.equal(await project.sh("cat /shared/mark"), "warm");
  },
};

Deno.test(dockerOnly("relabelling is refused there", "adopt", async (test) => {
  await using engine = await startQuickEngine({ diskBytes: 256 * MIB });
  for (const [name, play] of Object.entries(cases)) {
    await test.step(name, async () => {
      await using scene = await Scene.on(engine);
      await play(scene, scene.project);
    });
  }
}));
