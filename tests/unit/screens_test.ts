// Each screen at 80 columns. After a deliberate change, UPDATE_SCREENS=1 rewrites the files; read their diff.
import assert from "node:assert/strict";
import { DAY, HOUR, MINUTE } from "../../src/base/clock.ts";
import { GIB, MIB } from "../../src/base/units.ts";
import { doneText } from "../../src/cli/screens/done.ts";
import { passText } from "../../src/cli/screens/pass.ts";
import { projectTable } from "../../src/cli/screens/projects.ts";
import { sandboxTable } from "../../src/cli/screens/sandboxes.ts";
import { statusMetrics } from "../../src/daemon/views/metrics.ts";
import { statusText } from "../../src/cli/screens/status_text.ts";
import { whyScreen } from "../../src/cli/screens/why.ts";
import { titleOf } from "../../src/model/names.ts";
import { resolvePolicy } from "../../src/config/policy/policy.ts";
import { storageAsMeasured } from "../../src/daemon/views/storage.ts";
import { totalsOf } from "../../src/daemon/views/totals.ts";

const [now, home] = [Date.UTC(2030, 0, 10), "/home/ada"];
const [shop, fix, parser] = ["shop", "shop-fix", "parser"].map((name) => `${home}/src/${name}`);

function resource(workspace, kind, purpose, name, bytes, reason, more = {}) {
  const facts = { workspace, kind, purpose, name, bytes, reason, stack: "default", lastUsedAt: now - 2 * HOUR };
  return { ...facts, key: name, title: titleOf(facts), goes: reason === "workspace-gone", ...more };
}

const resources = [
  resource(shop, "volume", "data", "shop_data", 2 * GIB, "kept-data"),
  resource(shop, "container", "service", "shop-db-1", 12 * MIB, "running"),
  resource(shop, "image", "image", "shop-web:latest", 640 * MIB, "in-use"),
  resource(fix, "volume", "data", "shop-1a2b3c4d_data", GIB, "workspace-gone"),
  resource(fix, "image", "image", `sha256:${"ab".repeat(32)}`, 200 * MIB, "workspace-gone"),
  resource(fix, "image", "image", `sha256:${"cd".repeat(32)}`, 100 * MIB, "workspace-gone"),
  resource(parser, "volume", "volume", "bosn-s-default-0123456789-target", 6 * GIB, "warm", {
    kept: [],
    expiresAt: now + 3 * DAY,
  }),
  resource(parser, "container", "sandbox", "bosn-default-0123456789ab-01234567", 4 * MIB, "warm", {
    expiresAt: now + 22 * HOUR,
  }),
  resource(parser, "volume", "volume", "bosn-m-rust-registry", 900 * MIB, "machine-scope", { shared: true }),
];
const going = resources.filter(({ goes }) => goes);
const policy = resolvePolicy({ path: "config.toml", text: 'compose_isolation = "always"' }, [], 2);
const status = {
  now,
  resources,
  count: resources.length,
  total: totalsOf(resources),
  reclaimable: totalsOf(going),
  byOwner: [],
  pressure: {},
  disk: { freeBytes: 41 * GIB, totalBytes: 250 * GIB, floor: 10 * GIB, reserve: GIB },
  measured: { at: now - 2 * MINUTE, sharedLayerBytes: 300 * MIB, unattributedCacheBytes: GIB },
  growth: { since: now - DAY, workspaces: [{ workspace: parser, bytes: 2 * GIB }, { workspace: "", bytes: 80 * MIB }] },
  leases: [],
  advisories: [],
  gone: [fix],
  trash: {
    archives: [{ name: "shop_data", removedAt: now - HOUR }],
    bytes: 500 * MIB,
    ceiling: 20 * GIB,
    snapshots: { count: 2, bytes: 90 * MIB },
  },
  leftEarly: [{ name: "old_data", at: now - 3 * HOUR, reason: "ceiling" }],
  kept: [],
  refused: [{ at: now - MINUTE, port: 5432, reason: "down", checkout: fix }],
  projects: [{ name: "shop", isRunning: true }, { name: "fix", isRunning: false }],
  counters: { lastPass: { at: now, succeeded: true }, removals: {}, errors: 0, stoppedWriters: 0 },
  census: { foreign: totalsOf([]), unlabeled: totalsOf([{ bytes: 3 * GIB }]) },
};
const short = {
  ...status,
  pressure: { floor: true },
  disk: { ...status.disk, freeBytes: 3 * GIB },
  advisories: [
    "Evicting every cache would not restore the floor, so the warm ones stay. `bosn scan` shows what else is stored.",
  ],
};
const report = {
  removed: going,
  stopped: ["one"],
  expiredArchives: [],
  kept: 6,
  advisories: [],
  errors: [],
  waitingBytes: 80 * MIB,
  others: { count: 0, bytes: 0 },
};
const finished = resources.slice(0, 3).map((one) => ({
  ...one,
  reason: "workspace-done",
  data: one.kind === "volume",
}));
const undo = (name) => `bosn restore ${name}`;
const why = (view) => whyScreen(view, { name: "shop", now, home, undo: "bosn restore shop_data" }).text;
const ports = [{ service: "db", container: 5432, host: 24311, protocol: "tcp" }, {
  service: "dns",
  container: 53,
  host: 20053,
  protocol: "udp",
}];

const SCREENS = {
  "status": statusText(status, storageAsMeasured(status), policy, { home, undo, all: false }),
  "status-all": statusText(short, storageAsMeasured(short), policy, { home, undo, all: true }),
  "gc": passText(report, false, home),
  "done": doneText(
    { known: true, pinned: [], left: [{ name: "uploads", usedBy: [fix] }], report: { ...report, removed: finished } },
    shop,
    false,
    home,
  ),
  "ls": [
    sandboxTable([{
      record: { key: "sb-0123456789ab", workspace: parser, stack: "default" },
      state: "running",
      ports: [{ host: 32768, container: 3000 }],
    }], home),
    projectTable(
      [{
        directory: `${shop}/.trees/a-long-name-of-a-task`,
        branch: "feature/checkout",
        state: "partly running",
        ports,
        bytes: GIB,
        unmeasured: 1,
        name: "shop",
      }],
      new Map([["shop", { memoryBytes: 310 * MIB, lastUsedAt: now - 95 * MINUTE }]]),
      home,
      now,
    ),
  ].join("\n\n"),
  "why": [
    why({ state: "present", resource: resources[6], leases: [] }),
    why({ state: "project", members: resources.slice(0, 3), others: 1 }),
    why({
      state: "removed",
      event: { at: now - HOUR, kind: "removed-by-user", subject: "shop_data", detail: shop },
      archive: "1",
    }),
  ].join("\n\n"),
};

for (const [name, screen] of Object.entries(SCREENS)) {
  Deno.test(`the screen of ${name}`, () => {
    const file = new URL(`../../fixtures/screens/${name}.txt`, import.meta.url);
    if (Deno.env.get("UPDATE_SCREENS")) Deno.writeTextFileSync(file, `${screen}\n`);
    assert.equal(`${screen}\n`, Deno.readTextFileSync(file));
    assert.deepEqual(screen.split("\n").filter((line) => line.length > 80), []);
  });
}

Deno.test("the example alerts use only metrics that exist", () => {
  const metrics = statusMetrics(status, policy.values, true);
  const used = Deno.readTextFileSync(new URL("../../examples/ci-runner/alerts.yml", import.meta.url)).match(
    /bosn_\w+/g,
  );
  assert.ok(used.length > 10);
  assert.deepEqual(used.filter((name) => !metrics.includes(`# TYPE ${name} `)), []);
});
