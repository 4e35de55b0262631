// Docker's plugins, from conda-forge, for the tests that drive the door with real clients.
import { existsSync } from "node:fs";
import { MINUTE } from "../../src/base/clock.ts";
import { announce, cacheDirectory, lockCache } from "./debian.ts";
import { findPrograms, run } from "./run.ts";

const CLIENTS = {
  compose2: { spec: "docker-compose=2.40", program: "docker-compose" },
  compose5: { spec: "docker-compose=5", program: "docker-compose" },
  buildx: { spec: "docker-buildx", program: "docker-buildx" },
} as const;

export type Client = keyof typeof CLIENTS;

export function canProvideClients(): boolean {
  return findPrograms("micromamba").length > 0 || Object.keys(CLIENTS).every((name) => existsSync(pathOf(name)));
}

function pathOf(name: string): string {
  return `${cacheDirectory()}/client-${name}`;
}

/** The path of the program, which is fetched into the cache the first time. */
export async function provideClient(name: Client): Promise<string> {
  const path = pathOf(name);
  if (existsSync(path)) return path;
  using _lock = await lockCache();
  if (existsSync(path)) return path;

  const { spec, program } = CLIENTS[name];
  announce(`Fetching ${spec} into ${path}`);
  const work = `${path}.partial`;
  await run("rm", ["-rf", work]);
  const source = ["--override-channels", "--channel=conda-forge", "--no-deps"];
  await run("micromamba", ["create", "--yes", `--prefix=${work}`, ...source, spec], { timeoutMs: 10 * MINUTE });
  const [found] = (await run("find", [work, "-name", program, "-type", "f"])).stdout.split("\n");
  if (!found) throw new Error(`conda-forge's ${spec} has no ${program}`);
  // The rename is what tells callers without the lock that the copy is whole.
  await Deno.rename(found, path);
  await Deno.remove(work, { recursive: true });
  return path;
}
