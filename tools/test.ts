// `deno task test [ARGS]`: `deno test` with an engine and a temporary directory of its own.
import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { messageOf } from "../src/base/errors.ts";
import { encode } from "../src/base/text.ts";
import { chosenDocker } from "./engine/engine_programs.ts";
import { obtainEngine } from "./engine/mod.ts";
import { chosenPodman } from "./engine/podman_programs.ts";
import { findPrograms, signalIfAlive } from "./engine/run.ts";
import { scratchDirectory } from "./engine/scratch_directory.ts";
import { unpackStandIn } from "./release/stand_in.ts";
import { THOROUGH } from "./thorough.ts";

interface Tally {
  readonly passed: number;
  readonly failed: number;
}

interface Outcome extends Tally {
  readonly code: number;
}

const TESTS = resolve(import.meta.dirname ?? ".", "../tests");
const FLAGS_WITH_VALUE = ["--filter", "--reporter", "--seed", "--config", "-c", "--ext", "--preload", "--cert"];
/** Tests mostly wait, so more of them run than a small machine has cores. */
const DEFAULT_JOBS = "4";
/** Docker's programs then collect garbage less often, which saves processor time. */
const GO_HEAP_GROWTH_PERCENT = "800";

/** A whole run ends with these on the oldest Docker that bosn supports. */
const OLDEST_DOCKER_TESTS = testFiles(["e2e/run", "engine/contract"], [
  "e2e/door",
  "engine/build_image",
  "engine/storage_cache",
]);

/** Before that, these run on Compose 2, and on the stand-in for the compiled executable. */
const SECOND_PASS_TESTS = testFiles(["e2e/undo", "e2e/shims", "e2e/many_streams"], ["e2e/isolation", "e2e/run"]);

function testFiles(always: readonly string[], ifThorough: readonly string[]): string[] {
  return [...always, ...THOROUGH ? ifThorough : []].map((name) => `${TESTS}/${name}_test.ts`);
}

function namedPaths(args: readonly string[]): string[] {
  const own = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
  return own.filter((arg, index) => !arg.startsWith("-") && !FLAGS_WITH_VALUE.includes(own[index - 1] ?? ""));
}

/** The tests in these directories use no engine. */
const ENGINELESS = [`${TESTS}/unit/`, `${TESTS}/simulation/`];
/** All of those but the long random histories. */
const QUICK_TESTS = [
  "unit",
  ...["races", "door_races", "copies", "consent", "isolation"].map((name) => `simulation/${name}_test.ts`),
]
  .map((path) => `${TESTS}/${path}`);

function needsEngine(paths: readonly string[]): boolean {
  return paths.length === 0 || paths.some((path) => !ENGINELESS.some((one) => `${resolve(path)}/`.startsWith(one)));
}

/** Counts tests as Deno's own summary does: a step, reported as "test > step", is part of its test. */
function tallyReport(junit: string): Tally {
  const tests = junit.split("<testsuite ").flatMap((suite) => {
    const cases = suite.split('<testcase name="').slice(1).map((xml) => ({ name: xml.split('"', 1)[0], xml }));
    return cases.filter(({ xml }) => !cases.some(({ name }) => xml.startsWith(`${name} &gt; `)));
  }).filter(({ xml }) => !xml.includes("<skipped"));
  const failed = tests.filter(({ xml }) => /<(failure|error)\b/.test(xml)).length;
  return { passed: tests.length - failed, failed };
}

async function runDeno(args: readonly string[], env: Record<string, string>): Promise<number> {
  // Where setpriv exists, the tests end even if this process is killed outright.
  const [setpriv] = findPrograms("setpriv");
  const child = new Deno.Command(setpriv ?? Deno.execPath(), {
    args: setpriv ? ["--pdeathsig=KILL", Deno.execPath(), ...args] : [...args],
    env,
    stdin: "null",
  }).spawn();
  // Staying alive until the tests end lets the engine be released in order.
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => signalIfAlive(child, signal));
  }
  return (await child.status).code;
}

async function standInAt(directory: string): Promise<string> {
  await Deno.mkdir(directory);
  await Deno.writeTextFile(`${directory}/bosn`, await unpackStandIn(directory), { mode: 0o755 });
  return `${directory}/bosn`;
}

async function runTests(args: readonly string[], program = Deno.env.get("TEST_BOSN")): Promise<Outcome> {
  const paths = namedPaths(args);
  await using scratch = await scratchDirectory();
  // Tests that switch to another user must still reach their files.
  await Deno.chmod(scratch.path, 0o755);
  await using engine = needsEngine(paths) ? await obtainEngine() : undefined;
  const report = `${scratch.path}/report.xml`;
  const code = await runDeno(
    ["test", "-A", "--no-check", "--parallel", `--junit-path=${report}`, ...(paths.length ? [] : [TESTS]), ...args],
    {
      ...engine?.handover,
      TEST_BOSN: program === "stand-in" ? await standInAt(`${scratch.path}/stand-in`) : program ?? "",
      TMPDIR: scratch.path,
      PATH: `${dirname(Deno.execPath())}:${Deno.env.get("PATH") ?? ""}`,
      DENO_JOBS: Deno.env.get("DENO_JOBS") || DEFAULT_JOBS,
    },
  );
  return { code, ...tallyReport(existsSync(report) ? await Deno.readTextFile(report) : "") };
}

async function runAll(args: readonly string[]): Promise<Outcome> {
  Deno.env.set("GOGC", GO_HEAP_GROWTH_PERCENT);
  const chosen = chosenDocker() ?? chosenPodman();
  const first = await runTests(args);
  if (args.length > 0 || chosen || first.passed === 0) return first;
  Deno.env.set("TEST_COMPOSE", "2");
  const outcomes = [first, await runTests(SECOND_PASS_TESTS, "stand-in")];
  Deno.env.set("TEST_DOCKER", "oldest");
  outcomes.push(await runTests(OLDEST_DOCKER_TESTS));
  if (!THOROUGH) Deno.stdout.writeSync(encode("TEST_THOROUGH=1 runs more seeds, rounds and repeats.\n"));
  const total = (field: keyof Tally): number => outcomes.reduce((sum, outcome) => sum + outcome[field], 0);
  return { code: outcomes.find(({ code }) => code !== 0)?.code ?? 0, passed: total("passed"), failed: total("failed") };
}

const { code, passed, failed } = await runAll(Deno.args.flatMap((arg) => arg === "--quick" ? QUICK_TESTS : arg)).catch(
  (error: unknown): Outcome => {
    Deno.stderr.writeSync(encode(`${messageOf(error)}\n`));
    return { code: 1, passed: 0, failed: 0 };
  },
);
// A run that crashed or found no tests counts as one failure, so that the last line never reads as success.
const failures = failed || (code !== 0 || passed === 0 ? 1 : 0);
Deno.stdout.writeSync(encode(`${passed} passed, ${failures} failed\n`));
Deno.exit(code || (failures ? 1 : 0));
