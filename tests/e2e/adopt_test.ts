import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { DatabaseSync } from "node:sqlite";
import { HOUR } from "../../src/base/clock.ts";
import { sha256 } from "../../src/base/hash.ts";
import { MIB } from "../../src/base/units.ts";
import { adoptionFindings } from "../../src/cli/doctor/adoption_findings.ts";
import { connectEngine } from "../../src/engine/engine.ts";
import { statePaths } from "../../src/base/platform/state_paths.ts";
import { Registry } from "../../src/store/registry/registry.ts";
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

type Labels = Record<string, string>;

/** A project on an engine of its own. */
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

  async volume(name: string, labels: Labels) {
    await this.project.docker("volume", "create", ...labelFlags(labels), name);
    this.inVolume(name, "echo warm >mark");
  }

  inVolume(name: string, script: string) {
    return execFileSync("sh", ["-ec", script], { cwd: `${this.engine.dataRoot}/volumes/${name}/_data` }).toString();
  }

  async objects() {
    const address = { transport: "unix", path: this.engine.socketPath } as const;
    return (await connectEngine([{ address, origin: "the test" }], 20_000)).objects;
  }

  async labels(name: string) {
    return (await (await this.objects()).volume(name))?.labels;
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

  deleteDatabase() {
    execFileSync("sh", ["-c", "rm bosn.sqlite3*"], { cwd: this.project.state });
  }

  async [Symbol.asyncDispose]() {
    await this.project[Symbol.asyncDispose]();
  }
}

function labelFlags(labels: Labels) {
  return Object.entries(labels).map(([key, value]) => `--label=${key}=${value}`);
}

const TRANSFER = ["--transfer", `volume:${SHARED}`];

const cases: Record<string, (scene: Scene, project: Project) => Promise<void>> = {
  async "a transfer refuses what is no registry's volume, or is in use"(scene, project) {
    await scene.volume(SHARED, scene.marks(OTHER));
    await scene.volume("bosn-m-unlabelled", {});
    for (const selector of ["container:holder", "volume:absent", "volume:bosn-m-unlabelled"]) {
      await project.fails("adopt.failed", ["adopt", ...TRANSFER, "--transfer", selector]);
    }
    await project.docker("run", "-d", "--name=writer", "-v", `${SHARED}:/v`, scene.engine.baseImage, "sleep", "600");
    assert.match((await project.fails("adopt.in_use", ["adopt", ...TRANSFER])).message, /writer/);
  },

  async "a transferred volume displaces the stand-in, past a lost database, on a full disk"(scene, project) {
    const labels = scene.marks(OTHER, { name: SHARED });
    await scene.volume(SHARED, labels);
    assert.equal(await project.sh("echo cold >/shared/mark; cat /shared/mark"), "cold");
    scene.inVolume(SHARED, "cat /dev/zero >filler 2>/dev/null || true");
    assert.deepEqual(await project.json(["adopt", ...TRANSFER]), {
      ok: true,
      adopted: [],
      transferred: [SHARED],
      registry_id: project.registryId,
    });
    scene.inVolume(SHARED, "rm filler");
    assert.equal(await project.sh("cat /shared/mark"), "warm");
    assert.deepEqual(await scene.labels(SHARED), labels);
    assert.deepEqual(await scene.advice(), []);
    await project.fails("adopt.failed", ["adopt", ...TRANSFER]);

    await project.ok(["daemon", "stop"]);
    scene.deleteDatabase();
    assert.equal(await project.sh("cat /shared/mark"), "warm");
  },

  async "once an adopted volume has been removed, its name gets a new volume of ours"(scene, project) {
    await scene.volume(SHARED, scene.marks(OTHER));
    await project.ok(["adopt", ...TRANSFER]);
    await project.docker("volume", "rm", SHARED);
    assert.equal(await project.sh("ls /shared"), "");
    assert.ok((await project.owned("volume")).includes(SHARED));
    await project.ok(["gc", "--apply", "--free=1TiB"]);
    assert.equal(await scene.labels(SHARED), undefined);
  },

  async "legacy volumes qualify by label, need --yes, and stay quiet for a day"(scene, project) {
    const soldr = { "io.soldr.perf-local.managed": "true", "io.soldr.perf-local.source-root": project.workspace };
    await scene.volume("target", soldr);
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
    assert.deepEqual(await scene.advice(), []);

    project.policy("free_space_floor = 0\nfree_space_reserve = 0\nwarm_volume_ttl = 60");
    for (const [hours, left] of [[23, soldr], [2, undefined]] as const) {
      await project.age(hours * HOUR);
      await project.ok(["gc", "--apply"]);
      assert.deepEqual(await scene.labels("target"), left);
    }
    assert.ok(await scene.labels("old") && await scene.labels("soldr-perf-local-target"));
  },

  async "an empty registry takes a lost one's id, and asks first if that one's containers run"(scene, project) {
    assert.match(await project.ok(["adopt"]), /Nothing to adopt/);
    await project.fails("adopt.failed", ["adopt", "--from-registry", OTHER]);
    await project.sh("echo warm > /cache/mark");
    await project.killDaemon();
    const [lost, before] = [project.registryId, await project.everything()];
    scene.deleteDatabase();
    Deno.removeSync(`${project.state}/bosn.id`);
    assert.deepEqual(await scene.advice(), [`registries: bosn adopt --from-registry ${lost}`]);

    await project.fails("adopt.confirmation_required", ["adopt"]);
    const { adopted, registry_id } = await project.json(["adopt", "--yes"]);
    assert.deepEqual([registry_id, project.registryId], [lost, lost]);
    assert.deepEqual(adopted, [...before.containers, ...before.volumes].sort());

    assert.equal(await project.sh("cat /cache/mark"), "warm");
  },

  async "--python keeps Python's warm volumes in a registry that is in use"(scene, project) {
    const cache = `bosn-s-app-${sha256(project.workspace).slice(0, 10)}-cache`;
    await scene.volume(SHARED, scene.marks(PYTHON));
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
    assert.equal(await project.sh("cat /shared/mark /cache/mark"), "warm\nwarm");

    assert.deepEqual(await scene.labels("anothers"), scene.marks(OTHER));
    assert.deepEqual(await scene.labels("spec"), scene.marks(PYTHON, { scope: "spec" }));
    assert.equal(files(), untouched);
  },
};

for (const [name, play] of Object.entries(cases)) {
  Deno.test(dockerOnly("it fills Docker's own disk", `adopt: ${name}`, async () => {
    await using engine = await startQuickEngine({ diskBytes: 256 * MIB });
    await using scene = await Scene.on(engine);
    await play(scene, scene.project);
  }));
}
