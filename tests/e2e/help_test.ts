import assert from "node:assert/strict";
import { parseArguments } from "../../src/cli/arguments.ts";
import { VERBS } from "../../src/cli/verb_table.ts";
import { testsSharing } from "../support/declare.ts";
import { BOSN, FULL_STACK, Project } from "../support/project.ts";

Deno.test("every example in the help is a valid call of its verb", () => {
  for (const verb of VERBS) {
    assert.ok(verb.examples.length > 0, verb.name);
    for (const example of verb.examples) {
      const [word, ...rest] = /bosn :?([^>)#]*)/.exec(example)![1].trim().split(" ");
      assert.equal(word, verb.name);
      parseArguments(rest, verb);
    }
  }
});

const test = testsSharing(async (held) => {
  const project = held.use(await Project.create({ "bosn.toml": 'image = "$BASE"\ntask.unit.cmd = "true"' }));
  return { project };
});

test("help comes by flag or by verb, for tasks too", async ({ project }) => {
  const [overview, all] = [await project.ok(["--help"]), await project.ok(["help", "--all"])];
  const verbsIn = (help: string) => VERBS.filter(({ name }) => help.includes(`\n  ${name} `));
  assert.equal(verbsIn(overview).length, 12);
  assert.ok(overview.split("\n").length <= 24);
  assert.deepEqual(verbsIn(all), VERBS);
  const pages = [overview, all, await project.ok(["help", "done"])];
  assert.deepEqual(pages.join("\n").split("\n").filter((line) => line.length > 80), []);
  assert.match(await project.ok(["gc", "-h"]), /Usage: bosn gc [^]*--apply[^]*Examples:\n {2}bosn gc/);
  assert.match((await project.json(["help", "docker"])).help, /Usage: bosn \[FLAGS\] docker/);
  assert.match(await project.ok(["unit", "--help"]), /Usage: bosn TASK/);
});

test("a mistyped word suggests the nearest", async ({ project }) => {
  const cases: [code: string, args: string[], meant: RegExp][] = [
    ["task.unknown", ["stauts"], /"status"/],
    ["task.unknown", ["unti"], /"unit"/],
    ["task.unknown", ["version"], /"--version"/],
    ["parse.invalid", ["stauts", "--history"], /"status"/],
    ["parse.invalid", ["stauts", "--help"], /"status"/],
    ["parse.invalid", ["gc", "--aply"], /--apply/],
    ["parse.invalid", ["completions", "fihs"], /"fish"/],
  ];
  for (const [code, args, meant] of cases) assert.match((await project.fails(code, args)).next, meant);
});

test("doctor says which policy values are not the defaults", async ({ project }) => {
  project.policy('warm_volume_ttl = "48h"\nfree_space_floor = 1024');
  assert.match(
    await project.ok(["doctor"]),
    /warm_volume_ttl is 2 d, from \S+policy.toml\n +free_space_floor is 1 KiB/,
  );
});

test("the guide names only verbs that exist", async ({ project }) => {
  const named = [...(await project.ok(["guide"])).matchAll(/`bosn ([a-z]+)/g)].map(([, name]) => name);
  assert.ok(named.includes("run"));
  assert.deepEqual(named.filter((name) => !VERBS.some((verb) => verb.name === name)), []);
});

test("a reader that has gone is no error", async ({ project }) => {
  // The loop ends only once the pipe is closed.
  const script = `{ trap '' PIPE; while echo 2>&-; do :; done; "$0" "$@"; echo "exit $?" >&2; } | true`;
  for (const args of [["--help"], ["status"], ["tasks", "--json"]]) {
    assert.equal((await project.bosn(["-c", script, BOSN, ...args], { program: "sh" })).stderr, "exit 0\n");
  }
});

test("a full disk under the output has its code", async ({ project }) => {
  const { code, stderr } = await project.bosn(["-c", '"$0" tasks --json >/dev/full', BOSN], { program: "sh" });
  assert.equal(code, 1);
  assert.match(stderr, /^bosn: \[run.output_failed\] .*\nnext: .*\n$/);
});

Deno.test("NO_COLOR takes the colour from a terminal, and reaches the command", async () => {
  await using project = await Project.create(FULL_STACK);
  const colour = new RegExp(`${String.fromCharCode(27)}\\[[\\d;]*m`);
  const buildInTerminal = async (NO_COLOR: string) => {
    project.write({ version: `${project.family} ${NO_COLOR}` });
    const line = `stty rows 30 cols 100; ${BOSN} run -- sh -c 'echo "<$NO_COLOR>"'`;
    const env = { NO_COLOR, TERM: "xterm" };
    return (await project.spawn(["-qefc", line, "/dev/null"], { program: "script", env }).finished).stdout;
  };
  assert.match(await buildInTerminal(""), colour);
  const plain = await buildInTerminal("1");
  assert.match(plain, /building app[^]*<1>/);
  assert.doesNotMatch(plain, colour);
});
