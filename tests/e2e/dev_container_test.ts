// The expected values are those of @devcontainers/cli, which `deno task bench dev-containers` runs beside bosn.
import assert from "node:assert/strict";
import { DESCRIBE, DEV_CONTAINERS, remoteFeatureCases } from "../../tools/dev_containers.ts";
import { startFeatureRegistry } from "../../tools/feature_registry.ts";
import { dockerOnly } from "../support/engine.ts";
import { Project } from "../support/project.ts";

const described = async (project: Project, cwd = ".") =>
  (await project.sh(DESCRIBE, { cwd, env: { T_HOST: "given" } })).replaceAll("\n", "; ");
const PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

Deno.test("a devcontainer.json is a manifest, and init converts it", async () => {
  const read = (name: string) => JSON.parse(DEV_CONTAINERS[name][".devcontainer/devcontainer.json"]);
  const config = {
    ...read("lifecycle"),
    ...read("variables"),
    ...read("mounts"),
    hostRequirements: {},
    runArgs: ["--name", "x"],
  };
  await using project = await Project.create({
    ".devcontainer/devcontainer.json": `\uFEFF// note\r\n${JSON.stringify(config).replace(/}$/, ",}")}`,
  });
  await project.fails("trust.required", ["run", "true"]);
  await project.ok(["trust", "--yes"]);
  assert.match((await project.bosn(["up"])).stderr, /does not honour hostRequirements, --name in runArgs/);
  await project.ok(["__daemon", "--stop"]);
  assert.equal(
    await described(project),
    `root; /workspaces/app; HOME=/root; PATH=${PATH}:/extra; T_A=given; T_B=usual; T_C=/workspaces/app; T_D=given-app; ` +
      "/m/cache rw; /m/config ro; /m/history rw; /workspaces/app rw; create; update; post; start; attach",
  );
  await project.ok(["restart"]);
  assert.match(await described(project), /post; start; attach; start; attach$/);
  assert.match((await project.json(["done"])).left.map(({ name }) => name).join(), /history/);

  await project.ok(["init"], { env: { T_HOST: "given" } });
  assert.doesNotMatch(Deno.readTextFileSync(project.path("bosn.toml")), /given/);
  assert.match(await described(project), /^root; \/workspaces\/app; .*\/m\/config ro; .*create; update; post; start/);
});

Deno.test("features, local and from a registry, are installed once for all worktrees", async () => {
  const registry = await startFeatureRegistry();
  const id = `${registry.host}/features/remote`;
  const files = { ...DEV_CONTAINERS.features };
  files[".devcontainer/devcontainer.json"] = files[".devcontainer/devcontainer.json"].replace(
    '"./b": {}',
    `"./b": {}, "${id}:1": "2"`,
  );
  files[".devcontainer/a/devcontainer-feature.json"] = files[".devcontainer/a/devcontainer-feature.json"].replace(
    "{",
    `{"installsAfter":["${id}"],`,
  );
  await using project = await Project.create(files);
  await project.addWorktrees("other");
  try {
    assert.equal(
      await described(project),
      `dev; /workspaces/app; HOME=/home/dev; PATH=/a/bin:${PATH}; T_PROFILE=yes; /workspaces/app rw; /workspaces/app/.git/worktrees ro; ` +
        "b plain dev /home/dev; remote newer 2; a mint dev /home/dev; b; own",
    );
  } finally {
    await registry[Symbol.asyncDispose]();
  }
  assert.equal(await project.sh("cat /stamp", { cwd: "../other" }), await project.sh("cat /stamp"));
});

Deno.test(dockerOnly("Compose is not tested there", "a dev container stands in for its Compose service", async () => {
  await using project = await Project.create({
    ...DEV_CONTAINERS.compose,
    "bosn.toml": 'task.hello.cmd = "echo $T_G"\n',
  });
  assert.match(await described(project), /^root; \/workspaces\/app; .*T_G=db; \/workspaces\/app rw; root:x:0:$/);
  assert.equal(await project.ok(["hello"]), "db\n");
  const path = ".devcontainer/compose.yaml";
  project.write({
    [path]: Deno.readTextFileSync(project.path(path)).replace(
      "stop_signal",
      "pid: host, volumes: [/etc:/e], stop_signal",
    ),
  });
  assert.match((await project.fails("trust.required", ["hello"])).message, /db pid = "host"\n +write \/etc/);
  await project.ok(["done", "--data"]);
  assert.deepEqual(await project.owned("container"), []);
}));

Deno.test("a feature is pinned by the lockfile, and arrives with any login or from a URL", async () => {
  await using registry = await startFeatureRegistry();
  const cases = remoteFeatureCases(registry);
  await using project = await Project.create(cases.lockfile.files);
  const lockfile = ".devcontainer/devcontainer-lock.json";
  assert.equal(await project.sh("cat /installed"), "remote older 0");
  project.write({ [lockfile]: cases.lockfile.files[lockfile].replace(/sha256:\w+/g, `sha256:${"0".repeat(64)}`) });
  assert.match((await project.fails("feature.failed", ["up"])).message, /as devcontainer-lock.json pins it: .* 404/);

  // Without a login or the authority, the failure says which is lacking.
  project.write(cases["identity-token"].files);
  assert.match((await project.fails("feature.failed", ["up"])).message, /wants a login/);
  project.write(cases["archive-behind-own-authority"].files);
  assert.match((await project.fails("feature.failed", ["up"])).message, /certificate/);

  // `trust` downloads the features, and installs nothing.
  const env = { DOCKER_CONFIG: project.path("../login"), NODE_EXTRA_CA_CERTS: registry.authority };
  for (const name of ["expired-login", "missing-helper", "identity-token", "archive-behind-own-authority"]) {
    project.write({ ...cases[name].files, "../login/config.json": JSON.stringify(cases[name].dockerConfig ?? {}) });
    await project.ok(["trust", "--yes"], { env });
  }
  const { stdout, stderr } = await project.bosn(["run", "cat", "/installed"]);
  assert.equal(stdout, "remote newer 0\n");
  assert.match(stderr, /does not honour devcontainer-lock.json for https:/);
  project.write({
    [lockfile]: JSON.stringify({ features: { [registry.archiveUrl]: { integrity: registry.olderDigest } } }),
  });
  assert.match((await project.fails("feature.failed", ["up"], { env })).message, /does not match its digest/);

  project.write({
    ".devcontainer/devcontainer.json": `{ "customizations": ${"[".repeat(50_000)}${"]".repeat(50_000)} }`,
  });
  assert.match((await project.fails("manifest.invalid", ["up"])).message, /nested over 100 levels/);
});

const composeTest = (name: string, test: () => Promise<void>) =>
  Deno.test(dockerOnly("Compose is not tested there", name, test));

composeTest("a service's ENTRYPOINT and command run once for each start", async () => {
  await using project = await Project.create(DEV_CONTAINERS["compose-command"]);
  const entered = "entered dev /etc $5 httpd -f -p 8000";
  assert.equal(await project.sh("cat /tmp/order"), `${entered}\nreaches app\nroutes out: 1`);
  await project.ok(["restart"]);
  assert.equal(await project.sh("cat /tmp/entered"), `${entered}\n${entered}`);

  // A key that is added while the sandbox runs is named, and so is a command that fails.
  const path = ".devcontainer/compose.yaml";
  const edit = (from: string, to: string) =>
    project.write({ [path]: Deno.readTextFileSync(project.path(path)).replace(from, to) });
  edit("build: .", "build: ., read_only: true");
  assert.match((await project.bosn(["run", "true"])).stderr, /does not honour read_only of the service app/);
  edit("httpd -f -p 8000", "no-such-program");
  const { stdout, stderr } = await project.bosn(["run", "cat", "/tmp/dev-container-command.log"]);
  assert.match(stderr, /command exited with 127/);
  assert.match(stdout, /no-such-program/);
  await project.ok(["done", "--data"]);
});

composeTest("a fenced service has no route out, and a worktree has its own networks", async () => {
  await using project = await Project.create(DEV_CONTAINERS["compose-fenced"]);
  await project.addWorktrees("other");
  const bare = await project.ok(["run", "--bare", "ls", "/sys/class/net"]);
  assert.doesNotMatch(bare, /eth/);
  const subnets = [];
  for (const cwd of [".", "../other"]) {
    assert.equal(await project.sh("cat /tmp/order", { cwd }), "routes out: 0\nreaches db\nno outer\nreaches nickname");
    subnets.push(...(await project.sh("awk 'NR > 1 { print $2 }' /proc/net/route", { cwd })).split("\n"));
  }
  assert.equal(new Set(subnets).size, 4);
  for (const cwd of ["../other", "."]) await project.ok(["done", "--data"], { cwd });
});

composeTest("forwardPorts is published by the service whose network the sandbox shares", async () => {
  await using project = await Project.create(DEV_CONTAINERS["compose-shared-network"]);
  assert.equal(await project.sh("cat /tmp/order"), "reaches 127.0.0.1\njob done");
  const [{ ports: [{ service, container, host }] }] = (await project.json(["ls"])).projects;
  assert.deepEqual([service, container], ["db", 8000]);
  const fromHost = [
    "run",
    "--rm",
    "--network=host",
    project.engine.baseImage,
    "wget",
    "-qO-",
    `127.0.0.1:${host}/group`,
  ];
  assert.match(await project.docker(...fromHost), /^root:/);
  await project.ok(["done", "--data"]);
});
