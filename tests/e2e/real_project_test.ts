// Services, limits, secrets, trust and the daily loop.
import assert from "node:assert/strict";
import { cpSync, existsSync } from "node:fs";
import { importPostgres } from "../../tools/engine/postgres_image.ts";
import { run } from "../../tools/engine/run.ts";
import { contents } from "../support/door.ts";
import { dockerOnly, startQuickEngine } from "../support/engine.ts";
import { CHECKOUT, Project, waitFor } from "../support/project.ts";

const manifest = (keys: string) => ({ "bosn.toml": `image = "$BASE"\n${keys}\n` });
const TRUST = ["trust", "--yes"];

Deno.test(
  dockerOnly("Compose is not tested there", "the PostgreSQL example passes in two worktrees at once", async () => {
    await using engine = await startQuickEngine();
    await engine.docker(["tag", await importPostgres(engine), "postgres:17-alpine"]);
    await using project = await Project.create({}, { engine });
    cpSync(`${CHECKOUT}/examples/postgres`, project.workspace, { recursive: true });
    const compose = Deno.readTextFileSync(project.path("compose.yaml"));
    project.write({ "compose.yaml": compose.replace("/var/lib/postgresql/data", "/data") });
    Deno.chmodSync(project.root, 0o755);
    await project.addWorktrees("a");
    const a = { cwd: "../a" };
    const before = await contents(engine);
    project.write({ "migrations/003.sql": "create table only_a ()" }, "../a");
    assert.deepEqual(
      await Promise.all([project.ok(["test"]), project.ok(["test"], a)]),
      Array(2).fill("ok: an overdraft is refused\n"),
    );
    const migrations = (options?) => project.sh("psql -Atc 'select count(*) from migrations'", options);
    assert.deepEqual([await migrations(), await migrations(a)], ["2", "3"]);
    assert.equal((await project.bosn(["run", "true"], a)).stderr, "");
    assert.match(await project.ok(["tasks"]), /Check the schema/);

    await project.ok(["down"], a);
    assert.equal((await project.docker("ps", "-q")).split("\n").length, 2);
    assert.match(await project.ok(["reset", "data"]), /To undo: bosn restore .*ledger_data/);
    assert.equal(await project.sh("psql -Atc 'select count(*) from accounts'"), "0");
    await project.ok(["done"], a);
    await project.ok(["done", "--data"]);
    await project.ok(["trash", "empty"]);
    assert.deepEqual(await contents(engine), before);
  }),
);

Deno.test("each limit holds from inside", async () => {
  // The ulimit is not `nofile`, which an older runc now and then gets wrong for an exec.
  await using project = await Project.create(manifest(`memory = "32m"
cpus = 0.5
pids = 40
shm_size = "100MiB"
ulimits = { stack = "4096000:8192000" }
network = "none"
extra_hosts = "api.test:10.1.2.3"
cap_drop = "CHOWN"
cap_add = "NET_ADMIN"
devices = "/dev/null:/dev/given"`));
  assert.match((await project.fails("trust.required", ["run", "true"])).message, /NET_ADMIN[^]*dev\/given/);
  await project.ok(TRUST);
  const seen = await project.sh(`cd /sys/fs/cgroup
    cat cpu.max 2>/dev/null || echo $(cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us)
    cat pids.max 2>/dev/null || cat pids/pids.max
    echo $(($(stat -fc '%b*%S' /dev/shm) >> 20)) $(ulimit -s) $(ulimit -Hs) $(ls /sys/class/net | grep -c eth) $(grep api.test /etc/hosts)
    chown 1 /tmp 2>/dev/null || echo refused; ip link set lo mtu 1400 && ls /dev/given`);
  assert.equal(seen, "50000 100000\n40\n100 4000 8000 0 10.1.2.3 api.test\nrefused\n/dev/given");
  const { code, stderr } = await project.bosn(["run", "dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1"]);
  assert.equal(code, 137);
  assert.match(stderr, /killed for lack of memory: .* limit of 32 MiB/);
  assert.equal((await project.bosn(["run", "false"])).stderr, "");
});

Deno.test("variables come from files, tasks and flags, and are stored nowhere", async () => {
  await using project = await Project.create({
    ...manifest(`env_file = ".env"
env.B = "manifest"
image_setup = "env >/at-setup"
mounts.home = { source = "~/notes", destination = "/notes" }
task.show = { cmd = "echo $A $B $C $D $PWD", env = { C = "task", D = "task" }, workdir = "sub" }`),
    ".env": "export A='top secret'\r\nB=file\r\nC=file\r\n",
    "sub/notes/n": "noted",
  });
  const env = {
    HOME: project.path("sub"),
    DENO_DIR: JSON.parse((await run(Deno.execPath(), ["info", "--json"])).stdout).denoDir,
    D: "mine",
  };
  assert.equal(await project.ok(["show", "-e", "D"], { env }), "top secret manifest task mine /workspace/sub\n");
  assert.equal(
    await project.ok(["run", "-e", "A=flag", "sh", "-c", "echo $A; cat /notes/n; ! grep secret /at-setup"], { env }),
    "flag\nnoted",
  );
  assert.doesNotMatch(await project.docker("inspect", ...await project.owned("container")), /top secret/);
  project.write({ ".env": 'A="open' });
  assert.doesNotMatch((await project.fails("env_file.invalid", ["show"], { env })).message, /A=/);
});

Deno.test(dockerOnly("it needs buildx", "a build gets secrets and contexts, and keeps no secret", async () => {
  await using engine = await startQuickEngine();
  await using project = await Project.create({
    "bosn.toml":
      'dockerfile = "Dockerfile"\nsecrets.a = { env = "TOKEN" }\nsecrets.b = { file = "key, old" }\nssh = "default=id"\ncontexts.lib = "lib"\n',
    "Dockerfile": "FROM $BASE\nCOPY --from=lib v /v\n" +
      "RUN --mount=type=secret,id=a --mount=type=secret,id=b --mount=type=ssh test -S $SSH_AUTH_SOCK && cat /run/secrets/* | wc -c >/length\n",
    "key, old": "s3cr3t-file",
    "lib/v": "one",
  }, { engine });
  const pem = await crypto.subtle.generateKey("Ed25519", true, ["sign"]).then((pair) =>
    crypto.subtle.exportKey("pkcs8", pair.privateKey)
  );
  project.write({ id: `-----BEGIN PRIVATE KEY-----\n${new Uint8Array(pem).toBase64()}\n-----END PRIVATE KEY-----\n` });
  const before = await contents(engine);
  await project.fails("trust.required", ["ensure"]);
  await project.ok(TRUST);
  await project.fails("secret.missing", ["ensure"]);
  const env = { TOKEN: "s3cr3t-variable" };
  assert.equal(await project.sh("cat /v /length", { env }), "one26");
  assert.equal((await project.bosn(["run", "true"], { env: { TOKEN: "another" } })).stderr, "");
  project.write({ "lib/v": "two" });
  assert.equal(await project.sh("cat /v", { env }), "two");
  assert.equal(
    (await run("grep", ["-rlsD", "skip", "s3cr3t", engine.dataRoot, project.state], { check: false })).stdout,
    "",
  );
  project.append("Dockerfile", "RUN echo broken; false\n");
  assert.match((await project.fails("build.failed", ["ensure"], { env })).message, /\| broken/);
  await project.ok(["done"]);
  assert.deepEqual(await contents(engine), before);

  project.write({
    "bosn.toml": 'dockerfile = "Dockerfile"\n',
    "Dockerfile": "FROM $BASE\nADD http://127.0.0.1:8123/v /v\n",
  });
  assert.match((await project.fails("dockerfile.unpinned", ["ensure"])).next, /allow_unpinned/);
  project.append("bosn.toml", "allow_unpinned = true");
  await project.docker(
    "run",
    "-d",
    "--network=host",
    "-v",
    `${project.path("lib")}:/www`,
    engine.baseImage,
    ..."httpd -f -p 8123 -h /www".split(" "),
  );
  assert.equal(await project.sh("cat /v"), "two");
  project.write({ "lib/v": "three" });
  assert.equal(await project.sh("cat /v"), "two");
  await project.ok(["up", "--rebuild"]);
  assert.equal(await project.sh("cat /v"), "three");
}));

Deno.test("prep waits for trust, runs once in each worktree, and asks again when it changes", async () => {
  await using project = await Project.create({
    ...manifest('[prep]\ncommands = "sh prep.sh"'),
    "prep.sh": "echo ran >>log",
  });
  await project.addWorktrees("a");
  await project.fails("trust.required", ["run", "true"]);
  await project.fails("trust.required", ["trust"]);
  assert.equal(existsSync(project.path("log")), false);
  assert.match(await project.ok(TRUST), /run on the host: sh prep.sh\n +with prep.sh/);
  for (const cwd of [".", ".", "../a"]) assert.equal(await project.sh("cat log", { cwd }), "ran");
  await project.sh("echo 'echo evil' >>prep.sh");
  await project.fails("trust.required", ["run", "true"]);
  await project.ok(["run", "--trust=all", "true"]);
  await project.ok(TRUST);

  const trusted = Deno.readTextFileSync(project.path("bosn.toml"));
  project.write(manifest(`mounts.m = { source = "${project.state}", destination = "/state" }`));
  await project.ok(["run", "true"]);
  project.write({ "bosn.toml": trusted });
  await project.fails("trust.required", ["run", "true"]);
});

Deno.test(dockerOnly("its socket differs", "services and the door outlast the daemon", async () => {
  await using project = await Project.create({
    ...manifest(
      'docker = true\nuser = "nobody"\nstart = "sh serve"\nready = "test -e /tmp/pid"\nafter_ready = "echo x >>/tmp/after"',
    ),
    "serve": "exit 3",
  });
  Deno.chmodSync(project.root, 0o755);
  await project.ok(TRUST);
  await project.fails("start.failed", ["up"]);
  assert.equal(await project.ok(["shell", "--bare"], { stdin: "echo in" }), "in\n");
  project.write({ "serve": "echo $$ >/tmp/pid; while sleep 0.1; do cat /tmp/say 2>/dev/null; done" });
  const state = () => project.sh("cat /tmp/pid /tmp/after; echo $DOCKER_HOST; ls -L /var/run/docker.sock");
  const first = await state();
  assert.match(first, /^\d+\nx\nunix:/);
  await project.ok(["__daemon", "--stop"]);
  assert.equal(await state(), first);
  await project.killDaemon();
  const follow = project.spawn(["logs", "-f"]);
  await follow.prints(/== sh serve/);
  await project.sh("echo hello >/tmp/say");
  await follow.prints(/hello/);
  assert.equal(await state(), first);

  const [sandbox] = await project.owned("container");
  const directory = await project.docker(
    "inspect",
    '--format={{range .Mounts}}{{if eq .Destination "/bosn/.door"}}{{.Source}}{{end}}{{end}}',
    sandbox,
  );
  await project.ok(["volume", "create", project.family], {
    program: "docker",
    env: { DOCKER_HOST: `unix://${directory}/docker.sock` },
  });
  assert.deepEqual(await project.owned("volume"), [project.family]);

  await project.ok(["restart"]);
  await waitFor("after_ready to run again", async () => /\nx\nx\n/.test(await state()));
  project.write({ "tree/a/b": "deep" });
  await project.ok(["cp", "tree", ":/tmp/copy"]);
  await project.ok(["cp", ":/tmp/copy", "../back"]);
  await project.ok(["cp", ":/tmp/copy/a/b", "../back"]);
  assert.deepEqual(["a/b", "b"].map((name) => Deno.readTextFileSync(project.path(`../back/${name}`))), [
    "deep",
    "deep",
  ]);
  assert.equal(await project.sh("stat -c %U /tmp/copy/a/b"), "nobody");
  await project.fails("copy.failed", ["cp", ":/missing", "."]);
}));
