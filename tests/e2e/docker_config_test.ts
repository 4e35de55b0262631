// What Docker's own clients take from its configuration holds under bosn too.
import assert from "node:assert/strict";
import { testsSharing } from "../support/declare.ts";
import { door } from "../support/door.ts";
import { dockerOnly, startPrivateEngine } from "../support/engine.ts";
import { startImageRegistry } from "../support/image_registry.ts";
import { Project } from "../support/project.ts";

function configure(project: Project, config: object) {
  Deno.writeTextFileSync(`${project.env.DOCKER_CONFIG}/config.json`, JSON.stringify(config));
}

const proxy = (name: string) => `http://user:s3cret-${name}@proxy.test:3128`;

const test = testsSharing(async (held) => {
  const engine = held.use(await startPrivateEngine());
  const check = 'test "${HTTP_PROXY%%-*}" = "${http_proxy%%-*}" -a -n "$http_proxy"';
  const project = held.use(
    await Project.create({
      "bosn.toml": `dockerfile = "Dockerfile"\nenv.NO_PROXY = "own"\nimage_setup = '${check}'\nsetup = '${check}'`,
      "Dockerfile": `FROM $BASE\nRUN ${check}\n`,
    }, { engine }),
  );
  return { engine, project };
});

test("proxies reach builds, packs and commands, and are stored in none", async ({ engine, project }) => {
  configure(project, { proxies: { default: { httpProxy: proxy("first"), noProxy: "theirs" } } });
  const shown = "echo $HTTP_PROXY $http_proxy $NO_PROXY $no_proxy $https_proxy; hostname";
  const [first, sandbox] = (await project.sh(shown)).split("\n");
  assert.equal(first, `${proxy("first")} ${proxy("first")} own theirs`);
  await project.ok(["pack", "save", "saved"]);

  configure(project, {
    proxies: { default: { httpsProxy: proxy("other") }, [engine.host]: { httpProxy: proxy("second") } },
  });
  assert.equal(await project.sh(shown), `${proxy("second")} ${proxy("second")} own\n${sandbox}`);
  const { containers, images } = await project.everything();
  const histories = await Promise.all(images.map((image) => project.docker("history", "--no-trunc", image)));
  assert.doesNotMatch(await project.docker("inspect", ...containers, ...images) + histories, /s3cret/);
  assert.equal((await project.bosn(["-rl", "s3cret", project.state], { program: "grep" })).stdout, "");
});

test("the engine's own entry holds through the door, and under it", async ({ engine, project }) => {
  configure(project, {
    proxies: { default: { httpsProxy: proxy("other") }, [engine.host]: { httpProxy: proxy("second") } },
  });
  const line = "echo $HTTP_PROXY,$https_proxy";
  assert.equal(await door(project, ["run", "--rm", "$BASE", "sh", "-c", line]), `${proxy("second")},`);
  const nested = await project.ok(["wrap", "--", "bosn", "run", "--", "sh", "-c", line], {
    env: { PATH: project.pathWithBosn() },
  });
  assert.equal(nested, `${proxy("second")},\n`);
  assert.match(await project.ok(["doctor"]), /limits[^]*`default` proxies/);
});

test("DOCKER_AUTH_CONFIG gives a login, and outranks the file's", async ({ engine, project }) => {
  await using registry = await startImageRegistry(engine);
  await registry.publish("private/base:1");
  const pull = ["ensure", "--image", `${registry.password}/private/base:1`];
  configure(project, {});
  const broken = await project.fails("image.credentials", pull, { env: { DOCKER_AUTH_CONFIG: '{"auths": s3cret' } });
  assert.doesNotMatch(broken.message, /s3cret/);
  configure(project, { auths: { [registry.password]: { auth: btoa("someone:else") } } });
  await project.fails("image.denied", pull);
  await project.ok(pull, {
    env: { DOCKER_AUTH_CONFIG: Deno.readTextFileSync(`${await registry.dockerConfig()}/config.json`) },
  });
});

Deno.test(dockerOnly("it has no buildx", "the builder that buildx was told to use holds at every door", async () => {
  await using project = await Project.create({ "Dockerfile": "FROM $BASE\n", "other/.git/HEAD": "" });
  const direct = async (line: string) =>
    await project.ok(line.split(" "), { program: `${project.env.DOCKER_CONFIG}/bin/docker` });
  const chosen = (output: string) => /^Name: +(\S+)/m.exec(output)?.[1];
  for (const name of ["first", "second"]) await direct(`buildx create --name ${name} --driver docker-container`);
  const assertChosen = async (name: string) => {
    const seen = [
      await door(project, "buildx inspect"),
      await project.ok(["wrap", "--", "docker", "buildx", "inspect"], { cwd: "other" }),
    ];
    assert.match(await door(project, "buildx ls"), new RegExp(`^${name}\\*`, "m"));
    assert.deepEqual([...seen, await direct("buildx inspect")].map(chosen), [name, name, name]);
  };
  await direct("buildx use first");
  await assertChosen("first");
  await project.ok(["wrap", "--", "docker", "buildx", "use", "second"]);
  await assertChosen("second");
  // Plain `docker build` always takes the engine's own builder. The other could not even start here.
  await door(project, "build --quiet --output=type=cacheonly .");
}));

Deno.test(dockerOnly("it has no such setting", "under userns-remap, no file changes owner or is dropped", async () => {
  await using engine = await startPrivateEngine({
    kind: "classic",
    settings: { "userns-remap": "daemon" },
  });
  await using project = await Project.create({ "bosn.toml": 'image = "$BASE"\nimage_setup = "touch /packed"' }, {
    engine,
  });
  await project.sh("test -e /packed && touch written");
  assert.equal(Deno.statSync(project.path("written")).uid, Deno.uid());
  await project.fails("engine.unsupported", ["pack", "save", "copy"]);
}));
