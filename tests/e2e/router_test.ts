// The port in the Compose file means the caller's own checkout's service.
import assert from "node:assert/strict";
import { importPostgres, POSTGRES_IMAGE } from "../../tools/engine/postgres_image.ts";
import { THOROUGH } from "../../tools/thorough.ts";
import { composeProject } from "../support/database.ts";
import { dockerOnly, engineForThisFile } from "../support/engine.ts";
import { type Project, waitFor } from "../support/project.ts";
import { script } from "../support/story.ts";

const engine = engineForThisFile();
const ISOLATE = '[compose]\nisolation = "always"\n';

function webFile(port = "8080") {
  return `name: shop
services:
  web:
    image: $BASE
    command: httpd -f -p 80 -h /www
    stop_signal: KILL
    volumes: ["./www:/www:ro"]
    ports: ["${port}:80"]
    extra_hosts: ["host.docker.internal:host-gateway"]
`;
}

/** `who` prints the checkout that answers at the file's port. A script's last line of output is its result. */
const PRELUDE = `who() { timeout 20 busybox wget -qO- "http://\${1:-127.0.0.1}:8080/who" 2>/dev/null || echo refused; }
up() { for checkout; do (cd "$MAIN/../$checkout"; docker compose up -d 2>/dev/null; until busybox wget -qO- "127.0.0.1:$(bosn port web 80)/who" &>/dev/null; do :; done); done; }
from() { (cd "$MAIN/../$1"; shift; who "$@"); }
main=$(basename "$MAIN")
`;

type Shell = (lines: string, cwd?: string) => Promise<string | undefined>;

/** A test of a repository with the linked worktrees `a` and `b`, whose web service tells its checkout. */
function test(name: string, play: (sh: Shell, project: Project) => Promise<void>, files = {}) {
  Deno.test(dockerOnly("Compose is not tested there", name, async () => {
    const common = { "compose.yaml": webFile(), "bosn.toml": ISOLATE, "www/who": "main", ".gitignore": "nested\n" };
    await using project = await composeProject(await engine(), { ...common, ...files });
    project.joinEngineNetwork();
    await project.addWorktrees("a", "b");
    for (const name of ["a", "b"]) project.write({ "www/who": name }, `../${name}`);
    await play((lines, cwd) => script(project, PRELUDE + lines, cwd), project);
  }));
}

async function refusals(project: Project) {
  return (await project.json(["status"])).refused_connections.map(({ reason }) => reason);
}

test("a process reaches the checkout that holds its directory, or its parent's", async (sh, project) => {
  await sh(
    "git worktree add -q nested/c; echo c >nested/c/www/who; git init -q ../a/vendored; up $main a $main/nested/c",
  );
  assert.equal(await sh("echo $(from $main) $(from a) $(from a/www) $(from $main/nested/c)"), "main a a c");
  assert.equal(await sh("echo $(from a '[::1]') $(from a localhost) $(from a/vendored)"), "a a a");
  assert.equal(await sh("(cd /; exec busybox wget -qO- 127.0.0.1:8080/who); :", "../a"), "a");
  // As a server that has detached itself: its directory and its parent's are elsewhere.
  assert.equal(await sh("PWD=$MAIN/../a env -C / PWD=$MAIN/../a busybox wget -qO- 127.0.0.1:8080/who", ".."), "a");
  assert.equal(await sh("docker exec $(docker ps -qf publish=8080) cat /www/who", "../a"), "a");
  assert.equal(await sh("from b"), "refused");
  assert.match(await project.ok(["status"]), /Refused +Port 8080, .* ago: the\s+service\s+was\s+down\s+in\s+\S+\/b\./);
  assert.equal(await sh("git worktree move ../a ../moved; from moved"), "a");
});

test("a container reaches its own checkout, and an unknown one is refused", async (sh, project) => {
  const ask = "sh -c 'wget -qO- host.docker.internal:8080/who 2>/dev/null || echo refused'";
  const run = `run --rm --add-host host.docker.internal:host-gateway`;
  await sh("up $main a");
  assert.equal(await sh(`echo $(docker compose exec -T web ${ask}) $(docker ${run} $BASE ${ask})`, "../a"), "a a");
  assert.equal(await sh(`docker ${run} --network host -w /tmp $BASE ${ask}`, "../a"), "a");
  assert.equal(await sh(`echo $(docker ${run} $BASE ${ask}) $(plain ${run} $BASE ${ask})`, "../b"), "refused refused");
  assert.deepEqual((await refusals(project)).sort(), ["down", "unknown-container"]);
});

test("a browser and another machine reach the checkout in focus", async (sh, project) => {
  const browser = () => sh("who", "..");
  const otherMachine = () =>
    sh(`unshare --net sleep 60 & far=$!
      until [ "$(readlink /proc/$far/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do :; done
      ip link add near$far type veth peer name far netns $far; ip address add 198.51.100.1/24 dev near$far; ip link set near$far up
      nsenter -t $far -n sh -c 'ip address add 198.51.100.2/24 dev far; ip link set far up; busybox wget -qO- 198.51.100.1:8080/who'
      ip link delete near$far; kill $far`);
  await sh("up a");
  assert.deepEqual([await browser(), await refusals(project)], ["refused", ["focus-down"]]);
  await sh("up $main");
  assert.deepEqual([await browser(), await otherMachine()], ["main", "main"]);
  assert.match(await project.ok(["focus"], { cwd: "../a" }), /now reach \S+\/a at localhost:8080/);
  assert.deepEqual([await browser(), await otherMachine(), await sh("who")], ["a", "a", "main"]);
  await sh("git worktree remove --force ../a");
  assert.equal(await browser(), "main");
});

test("a caller that cannot be identified is refused only while there are worktrees", async (sh, project) => {
  const fromDeleted = "mkdir gone; cd gone; rmdir ../gone; who";
  await sh("up $main");
  assert.deepEqual([await sh(fromDeleted), await refusals(project)], ["refused", ["deleted-directory"]]);
  const fromVm =
    "cp $(command -v busybox) $ROOT/com.docker.backend; (exec -a wget $ROOT/com.docker.backend -qO- 127.0.0.1:8080/who) || echo refused";
  assert.deepEqual([await sh(fromVm), (await refusals(project))[0]], ["refused", "vm-proxy"]);
  await sh("git worktree remove --force ../a; git worktree remove --force ../b");
  assert.deepEqual([await sh(fromDeleted), await sh(fromVm)], ["main", "main"]);
});

test(
  "a main checkout that an IDE started keeps its port, and a worktree's `up` says what to do",
  async (sh, project) => {
    await sh("plain compose up -d");
    const { code, stderr } = await project.bosn(["docker", "compose", "up", "-d"], { cwd: "../a" });
    assert.equal(code, 1);
    assert.match(
      stderr,
      /port is already allocated[^]*held by the checkout \S+\/app\d+\. .*up -d --force-recreate` there/,
    );
    assert.equal(await sh("docker compose up -d --force-recreate; up $main a; echo $(who) $(from a)"), "main a");

    // The IDE stops and starts the containers that bosn made.
    await sh("plain compose stop");
    assert.equal(await sh("who"), "refused");
    await sh("plain compose up -d");
    await waitFor("the main checkout to answer", async () => await sh("who") === "main");
    // With every checkout stopped, the port is free for anything else.
    await sh("docker compose stop; cd ../a; docker compose stop");
    assert.equal(await sh("plain compose up -d --force-recreate; plain compose port web 80 | head -1"), "0.0.0.0:8080");
  },
);

test("the router outlives the daemon, and any command starts it again", async (sh, project) => {
  await sh("up a");
  const client = project.spawn(["nc", "127.0.0.1", "8080"], { program: "busybox", cwd: "../a" });
  await client.type("GET /who HTTP/1.0\r\n");
  await waitFor(
    "the connection to reach the service",
    async () => await sh("docker compose exec -T web ps | grep -c httpd", "../a") === "2",
  );
  await project.killDaemon();
  await client.type("\r\n");
  assert.match((await client.end()).stdout, /\r\n\r\na$/);

  await sh("bosn daemon start; bosn daemon stop");
  Deno.kill(project.routerPid!, "SIGKILL");
  await waitFor("the router to die", () => project.routerPid === undefined);
  assert.equal(await sh("bosn guide >/dev/null; from a"), "a");
  assert.equal(project.endpoint, undefined);
});

test(
  "`up`, `ls` and `open` give each worktree an address, and `disable` says what to recreate",
  async (sh, project) => {
    const { stderr } = await project.bosn(["docker", "compose", "up", "-d"], { cwd: "../a" });
    const url = `http://a.shop.localhost:${await sh("bosn port web 80", "../a")}`;
    assert.ok(stderr.includes(`web is at ${url}`), stderr);
    assert.ok((await project.ok(["ls"])).includes(url));
    Deno.writeTextFileSync(`${project.root}/browser`, `#!/bin/sh\necho "$PWD $1" >"$0.new"; mv "$0.new" "$0.log"`, {
      mode: 0o755,
    });
    await project.ok(["open"], { cwd: "../a", env: { BROWSER: `${project.root}/browser` } });
    assert.equal(await sh("until cat $ROOT/browser.log 2>/dev/null; do :; done"), `/ ${url}`);
    await project.fails("port.unknown", ["open", "db"], { cwd: "../a" });
    const said = await project.ok(["disable"], { env: { HOME: project.root } });
    assert.match(said, /cd ~\/a && docker compose -p shop-\w+ up -d --force-recreate +# 8080/);
    assert.equal(await sh("up a; from a"), "a");
  },
);

test("a port that the file gives only to loopback is not opened to others", async (sh, project) => {
  project.write({ "compose.yaml": webFile() }, "../b");
  assert.equal(await sh("up a; echo $(from a) $(from a 172.17.0.1)"), "a refused");
  assert.equal(await sh("up b; echo $(from a) $(from a 172.17.0.1) $(from b 172.17.0.1)"), "a refused b");
}, { "compose.yaml": webFile("127.0.0.1:8080") });

test("two projects of one checkout cannot have one port, as without bosn", async (sh, project) => {
  await sh("up a");
  const { stderr } = await project.bosn(["docker", "compose", "-p", "second", "up", "-d"], { cwd: "../a" });
  assert.match(stderr, /8080 failed: port is already allocated/);
  assert.equal(await sh("from a"), "a");
});

test('with ports = "moved", the main checkout keeps its port and nothing is routed', async (sh, project) => {
  assert.equal(await sh("up $main a; echo $(bosn port web 80) $(from a)"), "8080 main");
  assert.equal(project.routerPid, undefined);
}, { "bosn.toml": `${ISOLATE}ports = "moved"\n` });

const [WORKTREES, CONNECTIONS_EACH] = THOROUGH ? [10, 910] : [2, 100];

Deno.test(
  dockerOnly(
    "Compose is not tested there",
    "one test suite runs in every checkout at once, on its own database",
    async () => {
      const postgres = await engine();
      await importPostgres(postgres);
      await using project = await composeProject(postgres, {
        "compose.yaml": `services:
  db: { image: "${POSTGRES_IMAGE}", ports: ["5432:5432"], healthcheck: { test: pg_isready -h 127.0.0.1, interval: 1s } }`,
        "bosn.toml": ISOLATE,
        "visit.sql": "insert into visits values (:checkout);",
        "suite.sh": `set -e; export PGHOST=localhost PGPORT=5432 PGUSER=postgres
      psql -qc 'create table visits (checkout int)'; echo begun
      for _ in $(seq ${CONNECTIONS_EACH / 10}); do
        psql -q -v checkout=$(cat id) -f visit.sql
        pgbench --connect --no-vacuum -t 9 -D checkout=$(cat id) -f visit.sql >/dev/null
      done`,
      });
      project.joinEngineNetwork();
      const names = Array.from({ length: WORKTREES }, (_, n) => `tree${n}`);
      await project.addWorktrees(...names);
      const checkouts = [
        ".",
        ...names.map((name) => `../${name}`),
      ];
      for (const [id, cwd] of checkouts.entries()) {
        project.write({ id: String(id) }, cwd);
        await project.ok(["docker", "compose", "up", "--wait"], { cwd });
      }
      const suites = checkouts.map((cwd) => project.spawn(["suite.sh"], { program: "sh", cwd }));
      await Promise.all(suites.map((suite) => suite.prints(/begun/)));
      await project.killDaemon();
      for (const { code, stderr } of await Promise.all(suites.map((suite) => suite.end()))) {
        assert.equal(
          code,
          0,
          stderr,
        );
      }
      for (const [id, cwd] of checkouts.entries()) {
        const visits = "docker compose exec -T db psql -Atc 'select checkout, count(*) from visits group by 1' | xargs";
        assert.equal(await script(project, visits, cwd), `${id}|${CONNECTIONS_EACH}`);
      }
    },
  ),
);
