// Other versions of Compose from conda-forge, and Docker's npm clients, for the tests that drive the door with them.
import { existsSync } from "node:fs";
import { MINUTE } from "../../src/base/clock.ts";
import { fetchFromCondaForge } from "./conda_forge.ts";
import { announce, cacheDirectory, lockCache } from "./debian.ts";
import { run } from "./run.ts";

const PLUGINS = {
  compose2: { spec: "docker-compose=2.40", program: "docker-compose" },
  compose5: { spec: "docker-compose=5", program: "docker-compose" },
} as const;
/** The last testcontainers that runs on Node 20. */
const NPM_CLIENTS = ["dockerode@4.0.9", "testcontainers@11.7.1"];
const FETCH = { timeoutMs: 10 * MINUTE };

export type Plugin = keyof typeof PLUGINS;

/** Makes it the Compose of the Docker CLI that uses this DOCKER_CONFIG. */
export async function installPlugin(name: Plugin, configDirectory: string): Promise<void> {
  const { spec, program } = PLUGINS[name];
  const path = await Deno.realPath(`${await fetchFromCondaForge(name, ["--no-deps", spec])}/bin/${program}`);
  await Deno.mkdir(`${configDirectory}/cli-plugins`, { recursive: true });
  await Deno.remove(`${configDirectory}/cli-plugins/${program}`).catch(() => {});
  await Deno.symlink(path, `${configDirectory}/cli-plugins/${program}`);
}

/** Returns the node_modules directory that holds them. */
export async function provideNpmClients(): Promise<string> {
  const root = `${cacheDirectory()}/client-${NPM_CLIENTS.join("+")}`;
  const modules = `${root}/node_modules`;
  if (existsSync(root)) return modules;
  using _lock = await lockCache();
  if (existsSync(root)) return modules;
  announce(`Fetching ${root}`);
  const work = `${root}.partial`;
  await run("rm", ["-rf", work]);
  await run("npm", ["install", "--ignore-scripts", "--no-audit", `--prefix=${work}`, ...NPM_CLIENTS], FETCH);
  // The rename is what tells callers without the lock that the copy is whole.
  await Deno.rename(work, root);
  return modules;
}
