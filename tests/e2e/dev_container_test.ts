// The expected values are those of @devcontainers/cli, which `deno task bench dev-containers` runs beside bosn.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { packTar } from "modern-tar";
import { DESCRIBE, DEV_CONTAINERS } from "../../tools/dev_containers.ts";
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
  const file = (name: string, text: string) => ({ header: { name, size: text.length }, body: text });
  const layer = await packTar([
    file("./devcontainer-feature.json", '{ "id": "remote", "options": { "version": { "default": "0" } } }'),
    file("./install.sh", "#!/bin/sh\necho remote $VERSION >>/installed; cat /proc/sys/kernel/random/uuid >/stamp\n"),
  ]);
  const digest = `sha256:${createHash("sha256").update(layer).digest("hex")}`;
  const registry = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, ({ url, headers }) => {
    if (url.includes("/token?")) return Response.json({ token: "t" });
    if (headers.get("authorization") !== "Bearer t") {
      return new Response("", {
        status: 401,
        headers: { "www-authenticate": `Bearer realm="${new URL(url).origin}/token",service="s"` },
      });
    }
    return url.endsWith(digest) ? new Response(layer) : Response.json({ layers: [{ digest, size: layer.length }] });
  });
  const id = `127.0.0.1:${registry.addr.port}/features/remote`;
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
        "b plain dev /home/dev; remote 2; a mint dev /home/dev; b; own",
    );
  } finally {
    await registry.shutdown();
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
