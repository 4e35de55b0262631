// bosn beside the reference implementation of dev containers: whether they agree, and how long each takes.
import { MINUTE } from "../src/base/clock.ts";
import { messageOf } from "../src/base/errors.ts";
import { ifExists } from "../src/base/platform/files.ts";
import { encode } from "../src/base/text.ts";
import { DESCRIBE, DEV_CONTAINERS, LABELLED, type RemoteCase, remoteFeatureCases } from "../tools/dev_containers.ts";
import { cacheDirectory } from "../tools/engine/debian.ts";
import { startPrivateEngine } from "../tools/engine/mod.ts";
import { startFeatureRegistry } from "../tools/feature_registry.ts";
import { BOSN, IGNORE_FREE_SPACE, Trial } from "../tools/trial.ts";
import { engineVersion, formatMs, formatRatio, progress, table } from "./support/report.ts";
import { interleave, median, timed } from "./support/timing.ts";

const IMAGE = "dev-base:1";
const CLI = "@devcontainers/cli@0.92.0";

export async function devContainersBenchmark(): Promise<string> {
  await using engine = await startPrivateEngine();
  await using trial = await Trial.start(engine, `${IGNORE_FREE_SPACE}trust = "all"\n`);
  // Their CLI needs the image to state its PATH, as published ones do.
  const dockerfile = `FROM ${engine.baseImage}\nENV PATH=/usr/local/bin:/usr/bin:/bin\n`;
  await engine.docker(["build", "--tag", IMAGE, "-"], { stdin: encode(dockerfile) });
  await engine.docker(["build", "--tag", `${IMAGE}-labelled`, "-"], {
    stdin: encode(LABELLED.replace("$BASE", IMAGE)),
  });
  const prefix = `${cacheDirectory()}/devcontainers`;
  await trial.run("npm", ["install", "--prefix", prefix, "--ignore-scripts", CLI], { timeoutMs: 3 * MINUTE });
  await using registry = await startFeatureRegistry();
  const cases: Record<string, RemoteCase> = {
    ...Object.fromEntries(Object.entries(DEV_CONTAINERS).map(([name, files]) => [name, { files }])),
    ...remoteFeatureCases(registry),
  };
  const env = { T_HOST: "given", NODE_EXTRA_CA_CERTS: registry.authority };
  const configPath = `${trial.env.DOCKER_CONFIG}/config.json`;
  const usualConfig: object = JSON.parse(ifExists(() => Deno.readTextFileSync(configPath)) ?? "{}");
  const call = async (program: string, args: readonly string[], cwd: string): Promise<string> =>
    (await trial.run(program, args, { cwd, env, timeoutMs: 2 * MINUTE })).stdout;
  const theirs = (cwd: string, verb: string, ...args: string[]): Promise<string> =>
    call(`${prefix}/node_modules/.bin/devcontainer`, [verb, "--workspace-folder", cwd, ...args], cwd);
  const checkout = (directory: string, name: string): string =>
    trial.write(
      `${directory}/${name}`,
      Object.fromEntries(
        Object.entries(cases[name]?.files ?? {}).map((
          [file, text],
        ) => [file, text.replaceAll("$BASE", IMAGE).replaceAll("$FAMILY", directory)]),
      ),
    );

  const failure = (error: unknown): string => `${messageOf(error).slice(-1500)}\n`;
  const differences: string[] = [];
  for (const [name, { dockerConfig }] of Object.entries(cases)) {
    progress(name);
    Deno.writeTextFileSync(configPath, JSON.stringify({ ...usualConfig, ...dockerConfig }));
    const ours = await call(BOSN, ["run", "--", "sh", "-c", DESCRIBE], checkout("bosn", name)).catch(failure);
    const directory = checkout("cli", name);
    const expected = await theirs(directory, "up").then(() => theirs(directory, "exec", "sh", "-c", DESCRIBE)).catch(
      failure,
    );
    if (ours !== expected) differences.push(`${name} differs.\nbosn:\n${ours}${CLI}:\n${expected}`);
  }

  const warm = await interleave(9, {
    ours: () => timed(() => call(BOSN, ["run", "true"], `${trial.root}/bosn/features`)),
    theirs: () => timed(() => theirs(`${trial.root}/cli/features`, "exec", "true")),
  });
  const [fresh, freshTheirs]: [number[], number[]] = [[], []];
  for (let round = 0; round < 3; round++) {
    const [one, other] = [checkout(`bosn${round}`, "features"), checkout(`cli${round}`, "features")];
    fresh.push(await timed(() => call(BOSN, ["run", "true"], one)));
    freshTheirs.push(await timed(() => theirs(other, "up").then(() => theirs(other, "exec", "true"))));
  }
  const row = (name: string, a: number, b: number): string[] => [name, formatMs(a), formatMs(b), formatRatio(a / b)];
  const count = Object.keys(cases).length;
  return [
    `dev containers (${await engineVersion(engine)}): ${count - differences.length} of ${count} agree`,
    table([
      ["", "bosn", CLI, "ratio"],
      row("warm command", warm.ours, warm.theirs),
      row("second checkout", median(fresh), median(freshTheirs)),
    ]),
    ...differences,
  ].join("\n");
}
