// Types the commands of each guide, and compares what they print. UPDATE_SCREENS=1 rewrites the guides; read their diff.
import assert from "node:assert/strict";
import { GIB } from "../../src/base/units.ts";
import { importPostgres, POSTGRES_IMAGE } from "../../tools/engine/postgres_image.ts";
import { dockerOnly, startQuickEngine } from "../support/engine.ts";
import { CHECKOUT, Project } from "../support/project.ts";
import { installAsRoot } from "../support/root_install.ts";

const COMMAND = /^\$ (.*)\n((?:(?!\$ |```).*\n)*)/gm;
/** Progress, which a terminal shows on one passing line, and a file that is written only where zsh is installed. */
const NOT_IN_GUIDES = /^((measuring|removing|packing|archiving|moving) .*| +~\/\.zprofile)\n/gm;
const SEPARATOR = "--- next command ---";

/** `fill` writes that many MiB into a volume. `stub` is a Compose project that only holds one. */
const PRELUDE = `set -eu -o pipefail; cd
fill() { docker run --rm --network none -v "$1:/data" $BASE fallocate -l "$2"M /data/files; }
stub() {
  mkdir -p ~/$1; cd ~/$1
  echo "{ services: { db: { image: '$BASE', command: sleep 600, stop_signal: KILL, network_mode: none, volumes: [data:/data] } }, volumes: { data: {} } }" >compose.yaml
  docker compose up -d; fill $1_data $2; cd
}
image() { head -c $2M /dev/urandom >blob; tar -c blob | docker import - $1; rm blob; }
shop() {
  docker tag ${POSTGRES_IMAGE} shop-db; git init -q -b main ~/shop; cd ~/shop
  cat >compose.yaml <<'END'
services:
  db:
    image: shop-db
    env_file: .env
    ports: ["5432:5432"]
    volumes: [data:/data]
    healthcheck: { test: pg_isready, interval: 1s }
volumes:
  data:
END
  echo TZ=UTC >.env; echo .env >.gitignore; git add .; git commit -qm First; cd
}
`;

/** What the machine has before each guide begins. */
const SCENES = {
  "free-a-full-disk": `stub shop 260; stub old-shop 900; stub blog 420; image report-tool:1.2 30
    (cd blog; docker compose stop); (cd old-shop; docker compose stop); rm -r old-shop
    fill $(docker volume create) 150`,
  "worktrees": "shop",
  "undo-and-snapshots": `shop; bosn enable; hash -r; cd shop; bosn up
    psql -qh localhost -c "create table orders as select generate_series(1, 42) as id"; cd`,
  "ci-host": "image build-env:41 40; image postgres:17 10; fill job-17-cache 300",
};

/** Sizes, times, ports and ids differ from run to run, and so do the bars and where a line breaks. */
function gist(text: string) {
  return text.replace(/[█░]+|(at least |≥)/g, "").replace(/[\d.]+ ([KMGT]iB|B|ms|s|min)\b|[0-9a-f]{8,}|\d{5}/g, "#")
    .replace(/\s+/g, " ");
}

for (const [name, scene] of Object.entries(SCENES)) {
  Deno.test(dockerOnly("Compose is not tested there", `the guide ${name} shows what its commands print`, async () => {
    await using engine = await startQuickEngine({ diskBytes: 40 * GIB });
    if (scene.startsWith("shop")) await importPostgres(engine);
    await using project = await Project.create({}, { engine, name: "elsewhere" });
    const { root } = project;
    await installAsRoot(project);
    project.joinEngineNetwork();
    const env = {
      ...Object.fromEntries(
        ["BOSN_CONFIG", "BOSN_SHIM_DIR", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME"].map((key) => [key, ""]),
      ),
      ...Object.fromEntries(
        ["AUTHOR", "COMMITTER"].flatMap((who) => [[`GIT_${who}_NAME`, "t"], [`GIT_${who}_EMAIL`, "t@example.com"]]),
      ),
      // A new shell would have the shims here, once `enable` has written them.
      PATH: `${root}/.bosn/shims:${root}/install/bin:${project.env.PATH}`,
      SHELL: "/bin/bash",
      BASE: engine.baseImage,
      COMPOSE_PROGRESS: "quiet",
      PGUSER: "postgres",
    };
    const path = `${CHECKOUT}/docs/guides/${name}.md`;
    const guide = Deno.readTextFileSync(path);
    const typed = [...guide.matchAll(COMMAND)].map(([, command]) => `echo '${SEPARATOR}'; hash -r; ${command}`);
    assert.ok(typed.length > 3);
    const lines = [PRELUDE, scene, "set +e; exec 2>&1", ...typed];
    const [, ...outputs] = (await project.ok(["-c", lines.join("\n")], { program: "bash", env })).split(
      `${SEPARATOR}\n`,
    );

    const shown = (output = "") =>
      output.replaceAll(root, "~").replaceAll("~/system", "").replace(NOT_IN_GUIDES, "").replace(/ +$/gm, "");
    const actual = guide.replace(COMMAND, (_, command) => `$ ${command}\n${shown(outputs.shift())}`);
    if (Deno.env.get("UPDATE_SCREENS")) Deno.writeTextFileSync(path, actual);
    else if (gist(actual) !== gist(guide)) assert.equal(actual, guide);
    const printed = [...actual.matchAll(COMMAND)].flatMap(([, , output]) => output.split("\n"));
    assert.deepEqual(printed.filter((line) => [...line].length > 80), []);
  }));
}

Deno.test("the output in the README is from a guide", () => {
  const guides = Object.keys(SCENES).map((name) => gist(Deno.readTextFileSync(`${CHECKOUT}/docs/guides/${name}.md`)));
  const shown = [...Deno.readTextFileSync(`${CHECKOUT}/README.md`).matchAll(COMMAND)].map(([text]) => gist(text));
  assert.ok(shown.length > 0);
  assert.deepEqual(shown.filter((text) => !guides.some((guide) => guide.includes(text))), []);
});
