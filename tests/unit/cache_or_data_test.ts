import assert from "node:assert/strict";
import { type CacheGround, cacheGround, type ClassFacts } from "../../src/model/cache_or_data.ts";
import { isCachePlace } from "../../src/model/cache_places.ts";
import type { Evidence } from "../../src/model/evidence.ts";
import { withoutSecrets } from "../../src/store/trash/volume_options.ts";

const PLACES: Record<string, boolean> = {
  "/app/node_modules": true,
  "/app/node_modules/": true,
  "/app/.venv": true,
  "/root/.cache": true,
  "/home/dev/.cache/uv": true,
  "/root/.npm": true,
  "/root/.m2/repository": true,
  "/go/pkg/mod": true,
  "/usr/local/cargo/registry": true,
  "/root/.m2": false,
  "/root/.cargo": false,
  "/srv/.cache": false,
  "/app/my_node_modules": false,
  "/app/node_modules/../data": false,
  "/app/node_modules/pglite/data": false,
  "/var/lib/registry": false,
  "/app/target": false,
  "/app/build": false,
  "/tmp": false,
  "/cache": false,
  "/app/vendor": false,
};

for (const [path, want] of Object.entries(PLACES)) {
  Deno.test(`${path} is ${want ? "a" : "no"} well-known cache`, () => assert.equal(isCachePlace(path), want));
}

const modules = { mountedAt: ["/app/node_modules"] };
const service = {
  purpose: "service",
  inProject: true,
  onlyWorktrees: true,
  evidence: { worktreeProject: true },
} as const;
const image = (evidence: Evidence, more: Partial<ClassFacts> = {}) =>
  ({ purpose: "image", tags: "own", evidence: { builtAs: "user", ...evidence }, ...more }) as const;

const CASES: [name: string, facts: Partial<ClassFacts>, want: CacheGround | "data"][] = [
  ["a volume of which nothing is known", { onlyWorktrees: true }, "data"],
  ["what a wrap --done made", { evidence: { disposable: true } }, "disposable"],
  ["what an earlier format called a cache", { evidence: { labelledCache: true } }, "data"],
  ["a manifest's volume", { purpose: "volume" }, "manifest"],
  ["a pinned volume", { purpose: "volume", pinned: true }, "data"],
  ["a volume whose pin has just ended", { purpose: "volume", evidence: { wasPinned: true } }, "data"],
  ["a dev container's volume", { purpose: "volume", ofDevContainer: true }, "data"],
  ["a dev container's node_modules", { purpose: "volume", ofDevContainer: true, evidence: modules }, "recognised"],
  ["a declared cache", { declaredByAll: true }, "declared"],
  ["a worktree's node_modules", { onlyWorktrees: true, evidence: modules }, "recognised"],
  ["a main checkout's named node_modules", { evidence: modules }, "data"],
  ["a main checkout's anonymous node_modules", { purpose: "unnamed-data", evidence: modules }, "recognised"],
  ["a volume that was also mounted elsewhere", {
    onlyWorktrees: true,
    evidence: { mountedAt: ["/node_modules", "/v"] },
  }, "data"],
  ["a worktree's volume with a cache mark", { onlyWorktrees: true, evidence: { markedAsCache: true } }, "recognised"],
  ["a worktree's own service", service, "worktree-service"],
  ["a service with anonymous data", { ...service, hasAnonymousData: true }, "data"],
  ["a service that the main checkout has used", { ...service, onlyWorktrees: false }, "data"],
  ["a worktree's container that is no service", { ...service, inProject: false }, "data"],
  ["Compose's network", { purpose: "network", inProject: true }, "compose-network"],
  ["any other network", { purpose: "network", onlyWorktrees: true }, "data"],
  ["an image that Compose named", image({ builtIn: "elsewhere", builtAs: "compose" }), "build-result"],
  ["such an image that bypassed the door", image({ builtAs: "compose" }), "data"],
  ["an image that lost its tag", image({ builtIn: "elsewhere" }, { tags: "lost" }), "build-result"],
  ["an image that never had a tag", image({ builtIn: "elsewhere" }, { tags: "none" }), "data"],
  ["a worktree's build", image({ builtIn: "worktree" }), "worktree-build"],
  ["a worktree's build after docker tag", image({ builtIn: "worktree", retagged: true }), "data"],
  ["a worktree's build that was tagged past the door", image({ builtIn: "worktree" }, { tags: "foreign" }), "data"],
  ["a build with four newer ones", image({ builtIn: "elsewhere" }, { newerBuilds: 4 }), "data"],
  ["a build with five newer ones", image({ builtIn: "elsewhere" }, { newerBuilds: 5 }), "older-build"],
  ["a pulled image", { purpose: "pulled" }, "pulled"],
  ["a pulled image that its registry did not confirm", { purpose: "pulled", evidence: { unservedAt: 1 } }, "data"],
];

const USUAL: ClassFacts = { purpose: "data", evidence: {}, inProject: false, onlyWorktrees: false };

for (const [name, facts, want] of CASES) {
  Deno.test(`${name}: ${want}`, () => assert.equal(cacheGround({ ...USUAL, ...facts }, "auto") ?? "data", want));
}

Deno.test("on a host where door_data is cache, what an earlier format called a cache still is one", () => {
  assert.equal(cacheGround({ ...USUAL, evidence: { labelledCache: true } }, "cache"), "disposable");
});

Deno.test("a mount's options are kept up to the first that may be secret", () => {
  const options = { type: "cifs", device: "//nas/share", o: "addr=nas,rw,password=a,b,vers=3", token: "t" };
  assert.deepEqual(withoutSecrets(options), {
    options: { type: "cifs", device: "//nas/share", o: "addr=nas,rw" },
    withheld: ["password", "token"],
  });
});
