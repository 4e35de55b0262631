import assert from "node:assert/strict";
import * as fc from "fast-check";
import { canonicalAddress } from "../../src/base/platform/ip_address.ts";
import { withoutProjectName } from "../../src/compose/env_files.ts";
import { treatmentOf } from "../../src/door/isolation/publishing.ts";
import { choose } from "../../src/door/router/choose.ts";
import { coveringAddresses } from "../../src/door/router/listeners.ts";
import { LsofFinder } from "../../src/base/platform/connections/lsof_finder.ts";
import { ProcFinder } from "../../src/base/platform/connections/proc_finder.ts";
import { installPackages } from "../../tools/engine/debian.ts";
import { findPrograms } from "../../tools/engine/run.ts";

function place(repository: string, name = "main") {
  const isMain = name === "main";
  return {
    root: { path: `/${repository}/${name}` },
    repository: { path: repository },
    isMain,
    token: isMain ? undefined : repository + name,
  };
}
const [main, fix, idle, blog, other] = [
  place("shop"),
  place("shop", "fix"),
  place("shop", "idle"),
  place("blog"),
  place("other"),
];
const destination = (at, more = {}) => ({
  place: at,
  containerId: at.root.path,
  address: "",
  port: 5432,
  isUp: true,
  ...more,
});
const ALL = [main, fix, blog].map((one) => destination(one));
const LOOPBACK = { address: "127.0.0.1", port: 5432 };

function outcome(clues, { destinations = ALL, focused = [], linked = true, dialled = LOOPBACK } = {}) {
  const choice = choose(clues, dialled, { destinations, focused, hasLinkedWorktrees: () => linked });
  return "destination" in choice ? choice.destination.containerId : choice.reason;
}

Deno.test("each caller reaches its own checkout, the one in focus, or none", () => {
  const rows = [
    ["/shop/fix", [fix, main]],
    ["/shop/fix", [other, fix]],
    ["/blog/main", [blog], { focused: [fix] }],
    ["down", [idle, main]],
    ["down", [fix], { destinations: [destination(main), destination(fix, { isUp: false })] }],
    ["/shop/main", []],
    ["/shop/main", [other], { focused: [other] }],
    ["/shop/fix", [], { focused: [other, fix] }],
    ["focus-down", [], { focused: [idle] }],
    ["focus-down", [], { destinations: [destination(fix)] }],
    ["other-user", ["other-user"]],
    ["deleted-directory", [other, "deleted-directory", fix]],
    ["/shop/main", ["other-user"], { destinations: [destination(main)], linked: false }],
    ["other-user", ["other-user"], { destinations: [destination(main), destination(blog)], linked: false }],
    ["ambiguous", [fix], { destinations: [destination(fix), destination(fix, { containerId: "second" })] }],
    ["down", [fix], { destinations: [destination(fix, { address: "127.0.0.1" })], dialled: { address: "10.0.0.1" } }],
    ["down", [fix], { destinations: [destination(fix, { address: "0.0.0.0" })], dialled: { address: "::1" } }],
  ];
  for (const [expected, clues, more] of rows) {
    assert.equal(outcome(clues, more), expected, JSON.stringify([clues, more]));
  }
});

Deno.test("whatever runs and whatever is in focus, a worktree's process never reaches another checkout", () => {
  const places = fc.constantFrom(main, fix, idle, blog, other);
  const destinations = fc.array(fc.tuple(places, fc.boolean()).map(([at, isUp]) => destination(at, { isUp })));
  fc.assert(
    fc.property(destinations, fc.array(places), fc.array(places), (others, focused, parents) => {
      const reached = outcome([fix, ...parents], { destinations: [...others, destination(main)], focused });
      assert.ok(reached === "/shop/fix" || !reached.startsWith("/"), reached);
    }),
    { seed: 1, numRuns: 2000 },
  );
});

Deno.test("a port that the router cannot hold is left as it is without bosn", () => {
  const usual = {
    isInWorktree: true,
    isSingleTcpPort: true,
    isRouterOff: false,
    mayRouterHold: true,
    isStackBlocked: false,
  };
  const rows = [
    [{}, "route", "route"],
    [{ mayRouterHold: false }, "leave", "leave"],
    [{ isSingleTcpPort: false }, "move", "leave"],
    [{ isRouterOff: true, mayRouterHold: false }, "move", "leave"],
    [{ isStackBlocked: true }, "move", "leave"],
  ];
  for (const [facts, ...expected] of rows) {
    assert.deepEqual([true, false].map((isInWorktree) => treatmentOf({ ...usual, ...facts, isInWorktree })), expected);
  }
});

Deno.test("one listener on every address stands for those on single addresses", () => {
  assert.deepEqual(coveringAddresses(["127.0.0.1", ""]), ["::"]);
  assert.deepEqual(coveringAddresses(["127.0.0.1", "0.0.0.0", "::1"]), ["0.0.0.0", "::1"]);
  assert.deepEqual(coveringAddresses(["127.0.0.1", "127.0.0.2", "127.0.0.1"]), ["127.0.0.1", "127.0.0.2"]);
});

Deno.test("only the line with the project's name is left out of an env file", () => {
  const rows = [
    ["A=1\nCOMPOSE_PROJECT_NAME=x\nB=2", "A=1\nB=2"],
    ["\xEF\xBB\xBFCOMPOSE_PROJECT_NAME=x\r\nB=\xE9\r\n", "\xEF\xBB\xBFB=\xE9\r\n"],
    ["  export COMPOSE_PROJECT_NAME = 'x' # name", ""],
    ["COMPOSE_PROJECT_NAME: x\rB=2\r", "B=2\r"],
    ["MY_COMPOSE_PROJECT_NAME=x\nCOMPOSE_PROJECT_NAMES=y\n", "MY_COMPOSE_PROJECT_NAME=x\nCOMPOSE_PROJECT_NAMES=y\n"],
  ];
  for (const [text, expected] of rows) assert.equal(withoutProjectName(text, "own"), expected);
  const referring = "COMPOSE_PROJECT_NAME=x\nV=${COMPOSE_PROJECT_NAME}_pg\n";
  assert.equal(withoutProjectName(referring, "own"), referring.replace("=x", "=own"));
});

const FINDERS = {
  "/proc": () => new ProcFinder(Deno.uid()),
  "lsof": async () => {
    if (findPrograms("lsof").length === 0) await installPackages(() => ["lsof"]);
    return new LsofFinder(findPrograms("lsof")[0]);
  },
};

/** A shell in `cwd` that has connected, and the two ends of its connection. */
async function connected(hostname: string, cwd: string) {
  const stack = new AsyncDisposableStack();
  const listener = stack.use(Deno.listen({ hostname, port: 0 }));
  const args = ["-c", `exec 3<>/dev/tcp/${hostname}/${listener.addr.port}; read -r`];
  const shell = new Deno.Command("bash", { args, cwd, stdin: "piped" }).spawn();
  const end = async () => void await Promise.all([shell.stdin.close().catch(() => {}), shell.status]);
  stack.defer(end);
  const { remoteAddr, localAddr } = stack.use(await listener.accept());
  const ends = [remoteAddr, localAddr].map(({ hostname, port }) => ({ address: canonicalAddress(hostname), port }));
  return Object.assign(stack, { pid: shell.pid, ends, end });
}

for (const [name, make] of Object.entries(FINDERS)) {
  for (const hostname of ["127.0.0.1", "::1"]) {
    Deno.test(`${name} finds the process behind a connection to ${hostname}`, async () => {
      const finder = await make();
      const directory = Deno.realPathSync(Deno.makeTempDirSync({ prefix: "café (1) " }));
      await using caller = await connected(hostname, directory);
      assert.equal(await finder.ownerOf(...caller.ends), caller.pid);
      const { name, parentPid, directory: found } = await finder.describe(caller.pid);
      assert.deepEqual([name, parentPid, found], ["bash", Deno.pid, directory]);
      await caller.end();
      assert.equal(typeof await finder.ownerOf(...caller.ends), "string");
      assert.equal(await finder.describe(caller.pid), undefined);
    });
  }
}

Deno.test("another user's process is hidden", async () => {
  await using caller = await connected("127.0.0.1", "/");
  assert.equal(await new ProcFinder(Deno.uid()! + 1).ownerOf(...caller.ends), "hidden");
});
