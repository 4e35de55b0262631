// `bosn enable --ci`. The unit is written below a scratch root, and no service manager sees it.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { installPackages } from "../../tools/engine/debian.ts";
import { findPrograms, run } from "../../tools/engine/run.ts";
import { composeTests } from "../support/declare.ts";
import { engineForThisFile } from "../support/engine.ts";
import { waitFor } from "../support/project.ts";
import { installAsRoot } from "../support/root_install.ts";

const test = composeTests(engineForThisFile());

test("`enable --ci` asks, sets up a daemon that stays up, and is undone", {}, async (project) => {
  await installPackages(() => findPrograms("systemd-analyze").length > 0 ? [] : ["systemd"]);
  const bosn = await installAsRoot(project);
  const { root, env } = project;
  const unit = `${root}/system/etc/systemd/system/bosn.service`;
  const metrics = `${root}/system/var/lib/node_exporter/textfile_collector/bosn.prom`;
  project.policy('idle_retire_seconds = 0.1\nmaintenance_interval = "1h"\n');
  const before = Deno.readTextFileSync(env.BOSN_CONFIG);

  const asked = await project.fails("enable.unconfirmed", ["enable", "--ci"], bosn);
  assert.deepEqual([asked.collectable.count, existsSync(unit), Deno.readTextFileSync(env.BOSN_CONFIG)], [
    1,
    false,
    before,
  ]);
  assert.match(await project.ok(["enable", "--ci", "--yes"], bosn), /with no undo/);
  assert.equal(Deno.readTextFileSync(`${root}/calls`), "daemon-reload\nenable bosn.service\nrestart bosn.service\n");
  assert.equal((await run("systemd-analyze", ["verify", unit])).stderr, "");
  assert.match(Deno.readTextFileSync(unit), /^Restart=always$/m);

  const [program, ...args] = Deno.readTextFileSync(unit).match(/^ExecStart=(.*)/m)![1].match(/"(\\.|[^"\\])*"|\S+/g)!
    .map((word) => (word.startsWith('"') ? JSON.parse(word) : word).replaceAll("$$", "$"));
  const service = project.spawn(args, { program });
  await waitFor("the metrics file", () => {
    assert.equal(service.ended, false, service.stdout + service.stderr);
    return existsSync(metrics);
  });
  assert.match(Deno.readTextFileSync(metrics), /^bosn_daemon_up 1$[^]*^bosn_manages_engine 1$[^]*^bosn_engine_up 1$/m);
  const asNobody = await run("setpriv", [
    "--reuid=65534",
    "--regid=65534",
    "--clear-groups",
    "ls",
    `${project.state}/run`,
  ], { check: false });
  assert.match(asNobody.stderr, /Permission denied/);
  assert.deepEqual(
    (await project.json(["enable", "--ci", "--yes"], bosn)).parts.map(({ result }) => result),
    Array(3).fill("already on"),
  );
  assert.equal(service.ended, false);

  await project.ok(["disable"], bosn);
  assert.match(Deno.readTextFileSync(`${root}/calls`), /disable --now bosn.service\n$/);
  assert.deepEqual([existsSync(`${root}/system`), Deno.readTextFileSync(env.BOSN_CONFIG)], [false, before]);

  Deno.chownSync(`${root}/install/src/base/text.ts`, 65534, null);
  assert.match(
    (await project.fails("enable.unsafe", ["enable", "--ci", "--yes"], bosn)).message,
    /src\/base\/text\.ts/,
  );
  assert.match((await project.bosn(args, { program })).stderr, /enable\.unsafe/);
});

test("with no registry, the metrics have every series", {}, async (project) => {
  const series = async () => (await project.ok(["status", "--prometheus"])).match(/^bosn_\w+/gm);
  const first = await series();
  assert.equal(existsSync(`${project.state}/bosn.sqlite3`), false);
  await project.ok(["gc", "--apply"]);
  assert.deepEqual(first, await series());
});
