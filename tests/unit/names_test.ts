// The decisions behind the names that people type, and behind "what has grown".
import assert from "node:assert/strict";
import { DAY, HOUR } from "../../src/base/clock.ts";
import { MIB } from "../../src/base/units.ts";
import { chooseCheckout } from "../../src/cli/checkout_names.ts";
import { commandLines } from "../../src/cli/output.ts";
import { findNamed } from "../../src/cleanup/scan/names.ts";
import { takenPortIn } from "../../src/compose/ports/port_holder.ts";
import { growthSince } from "../../src/store/registry/past_sizes.ts";
import { resolveEntryName } from "../../src/store/trash/entry_names.ts";

/** Gives the code of a failure in place of throwing it. */
function outcomeOf(decide) {
  try {
    return decide();
  } catch (error) {
    return error.code ?? error;
  }
}

Deno.test("done takes any name that ls shows for one checkout", () => {
  const row = (name, directory, branch, more = {}) => ({ name, directory, workspace: directory, branch, ...more });
  const listed = [
    row("shop", "/home/ada/shop", "main"),
    row("blog", "/home/ada/blog", "main"),
    row("shop-1", "/home/ada/trees/fix", "fix-login"),
    row("swift-crab", "/home/ada/trees/fix", null),
    row("shop-2", "/home/ada/trees/again", null, { isReplaced: true }),
  ];
  const meanings = {
    "fix": "/home/ada/trees/fix",
    "fix-login": "/home/ada/trees/fix",
    "swift-crab": "/home/ada/trees/fix",
    "~/trees/fix": "/home/ada/trees/fix",
    "…ees/fix": "/home/ada/trees/fix",
    "main": "name.ambiguous",
    "shop-2": "name.ambiguous",
    "ix": "object.unknown",
    "…": "object.unknown",
    "": "object.unknown",
  };
  for (const [typed, expected] of Object.entries(meanings)) {
    assert.equal(outcomeOf(() => chooseCheckout(listed, typed, undefined, "/home/ada").workspace), expected, typed);
  }
});

Deno.test("clean takes any name or path that scan shows, and nothing else with it", () => {
  const anonymous = "ab".repeat(32);
  const db = {
    names: ["shop-db-1"],
    labels: { "com.docker.compose.service": "db" },
    mounts: [{ volume: anonymous, path: "/data" }],
  };
  const member = (kind, id, users = []) => ({ object: { kind, id, names: [id] }, users });
  const groups = [
    { kind: "project", name: "shop", directory: "/src/shop", members: [member("volume", anonymous, [db])] },
    { kind: "workspace", name: "/src/shop", directory: "/src/shop", members: [member("volume", "target")] },
    { kind: "project", name: "dev", directory: "/src/two", members: [member("volume", "dev_data")] },
    { kind: "project", name: "test", directory: "/src/two", members: [member("volume", "test_data")] },
    { kind: "dangling-images", name: "dangling images", members: [member("image", "old")] },
    { kind: "volume", name: "dev", members: [member("volume", "dev")] },
  ];
  const meanings = {
    "/src/shop": `${anonymous} target`,
    "…c/shop": `${anonymous} target`,
    "shop": anonymous,
    "db:/data": anonymous,
    "workspace:/src/shop": "target",
    "dangling-images": "old",
    "dangling images": "old",
    "project:dev": "dev_data",
    "dev": "clean.failed",
    "/src/two": "clean.failed",
    "/src": "object.unknown",
  };
  for (const [typed, expected] of Object.entries(meanings)) {
    const named = () => findNamed(groups, typed).members.map(({ object }) => object.id).join(" ");
    assert.equal(outcomeOf(named), expected, typed);
  }
});

Deno.test("restore prefers what the caller's own checkout removed", () => {
  const entry = (name, from, key?) => ({
    id: `id of ${name}`,
    name,
    from,
    labels: { "com.docker.compose.volume": key },
    container: key ? undefined : { labels: {}, name: "db", mounts: [{ volume: name, path: "/data" }] },
  });
  const [a, b] = ["aa".repeat(32), "bb".repeat(32)];
  const entries = [
    entry("shop_data", "main", "data"),
    entry("shop-1_data", "fix", "data"),
    entry(a, "main"),
    entry(b, "fix"),
  ];
  const cases = [
    ["fix", "shop_data", "shop-1_data", "shop-1_data"],
    ["main", "shop_data", undefined, "shop_data"],
    ["other", "shop_data", "shop-2_data", "trash.unknown"],
    ["fix", "data", undefined, "id of shop-1_data"],
    ["fix", "db:/data", undefined, `id of ${b}`],
    ["elsewhere", "db:/data", undefined, "name.ambiguous"],
    ["elsewhere", "data", undefined, "trash.unknown"],
    ["elsewhere", a.slice(0, 12), undefined, `id of ${a}`],
  ];
  for (const [here, typed, ownName, expected] of cases) {
    const asker = { isOwn: ({ from }) => from === here, ownName };
    assert.equal(outcomeOf(() => resolveEntryName(entries, typed, asker)), expected, `${typed} in ${here}`);
  }
});

Deno.test("growth is counted from yesterday, and adopting or rebuilding is no growth", () => {
  const sizes = (all) =>
    Object.fromEntries(all.map(([key, workspace, size]) => [key, { workspace, bytes: size && size * MIB }]));
  const yesterday = sizes([["db", "shop", 10], ["adopted", "", 50], ["old image", "blog", 90], ["new", "wiki", null]]);
  const today = sizes([["db", "shop", 40], ["adopted", "crm", 50], ["image", "blog", 90], ["new", "wiki", 70], [
    "pulled",
    "",
    5,
  ]]);
  const readings = [{ at: -HOUR, sizes: today }, { at: -DAY, sizes: yesterday }, { at: -2 * DAY, sizes: {} }];
  assert.deepEqual(growthSince(readings, today, 0), {
    since: -DAY,
    workspaces: [{ workspace: "shop", bytes: 30 * MIB }, { workspace: "", bytes: 5 * MIB }],
  });
  assert.equal(growthSince([], today, 0), undefined);
});

Deno.test("a long command is broken so that a shell still reads one command", async () => {
  const words = ["echo", ...Array.from({ length: 30 }, (_, index) => `volume-${index}`)];
  const [, command] = commandLines("Gone.", "To undo:", words);
  assert.deepEqual(command.split("\n").filter((line) => `bosn: ${line}`.length > 80), []);
  const { stdout } = await new Deno.Command("sh", { args: ["-c", command.replace("To undo: ", "")] }).output();
  assert.equal(new TextDecoder().decode(stdout).trim(), words.slice(1).join(" "));
});

Deno.test("the host's port is read from each engine's words for a taken port", () => {
  const refusals = [
    "endpoint web-1 (fbfe98c3): Bind for 0.0.0.0:8099 failed: port is already allocated",
    "Bind for :::8099 failed: port is already allocated",
    "failed to bind host port for 0.0.0.0:8099:172.18.0.2:80/tcp: address already in use",
    "failed to bind host port [::]:8099/tcp: address already in use",
    "Ports are not available: exposing port TCP 127.0.0.1:8099 -> 0.0.0.0:0: bind: address already in use",
    "cannot listen on the TCP port: listen tcp4 :8099: bind: address already in use",
  ];
  for (const refusal of refusals) assert.equal(takenPortIn(refusal), 8099, refusal);
  assert.equal(takenPortIn('The container name "/db" is already in use by container "12ab"'), undefined);
});
