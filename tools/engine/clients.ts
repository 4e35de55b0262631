// Other versions of Compose from conda-forge, and Docker's npm clients, for the tests that drive the door with them.
import { existsSync } from "node:fs";
import { MINUTE } from "../../src/base/clock.ts";
import { announce, cacheDirectory, lockCache } from "./debian.ts";
import { findPrograms, run } from "./run.ts";

const PLUGINS = {
  compose2: { spec: "docker-compose=2.40", program: "docker-compose" },
  compose5: { spec: "docker-compose=5", program: "docker-compose" },
} as const;
/** The last testcontainers that runs on Node 20. */
const NPM_CLIENTS = ["dockerode@4.0.9", "testcontainers@11.7.1"];
const FETCH = { timeoutMs: 10 * MINUTE };

export type Plugin = keyof typeof PLUGINS;

/** `fetch` fills the directory that it is given, and returns the path in there of what is to be kept. */
async function cached(name: string, fetch: (work: string) => Promise<string>): Promise<string> {
  const path = `${cacheDirectory()}/client-${name}`;
  if (existsSync(path)) return path;
  using _lock = await lockCache();
  if (existsSync(path)) return path;
  announce(`Fetching ${path}`);
  const work = `${path}.partial`;
  await run("rm", ["-rf", work]);
  // The rename is what tells callers without the lock that the copy is whole.
  await Deno.rename(await fetch(work), path);
  await run("rm", ["-rf", work]);
  return path;
}

/** Makes it the Compose of the Docker CLI that uses this DOCKER_CONFIG. */
export async function installPlugin(name: Plugin, configDirectory: string): Promise<void> {
  const { spec, program } = PLUGINS[name];
  const path = await cached(name, async (work) => {
    if (findPrograms("micromamba").length === 0) throw new Error(`Install micromamba, which fetches ${spec}`);
    const source = ["--override-channels", "--channel=conda-forge", "--no-deps"];
    await run("micromamba", ["create", "--yes", `--prefix=${work}`, ...source, spec], FETCH);
    return await Deno.realPath(`${work}/bin/${program}`);
  });
  await Deno.mkdir(`${configDirectory}/cli-plugins`, { recursive: true });
  await Deno.remove(`${configDirectory}/cli-plugins/${program}`).catch(() => {});
  await Deno.symlink(path, `${configDirectory}/cli-plugins/${program}`);
}

/** Returns the node_modules directory that holds them. */
export async function provideNpmClients(): Promise<string> {
  const root = await cached(NPM_CLIENTS.join("+"), async (work) => {
    await run("npm", ["install", "--ignore-scripts", "--no-audit", `--prefix=${work}`, ...NPM_CLIENTS], FETCH);
    return work;
  });
  return `${root}/node_modules`;
}
