// `deno run -A tools/mutations.ts [NAME...]`: removes one safety check at a time from a copy of the source, and says
// which test notices. It needs no engine, and fails if a check can go unnoticed.
import { cpSync } from "node:fs";
import { join, resolve } from "node:path";
import { MINUTE } from "../src/base/clock.ts";
import { encode } from "../src/base/text.ts";
import { run } from "./engine/run.ts";
import { scratchDirectory } from "./engine/scratch_directory.ts";

/** Text that occurs once in a file below src/, and what stands there without the check. */
type Mutation = readonly [file: string, check: string, without: string];

export const MUTATIONS: Readonly<Record<string, Mutation>> = {
  "lease-in-plan": ["cleanup/gc/plan.ts", "facts.leased || facts.isInOpenWrap", "facts.isInOpenWrap"],
  "use-since-plan": ["store/remover.ts", " || !registry.resources.isUntouched(resource, ownRequestId)", ""],
  "proof-before-removal": ["store/remover.ts", "!isProven(resource, object, registry.id)", "false"],
  "skip-busy-lock": ["store/remover.ts", "locks.tryAcquire(resource.key)", "locks.acquire(resource.key)"],
  "others-exec": ["store/remover.ts", 'resource.purpose !== "service" && await', "false && await"],
  "pin": ["cleanup/gc/plan.ts", 'if (facts.retention === "pinned") return "pinned";', ""],
  "half-removed": ["store/lease.ts", "if (object && halfRemoved)", "if (false)"],
  "door-kept-data": ["cleanup/gc/plan.ts", '(facts.retention === "kept" && !isBoundForTrash(facts))', "false"],
  "data-in-live-worktree": ["model/cache_or_data.ts", "onlyWorktrees ? recognised", 'onlyWorktrees ? "recognised"'],
  "door-running-service": ["cleanup/gc/plan.ts", "runsUsersProgram && facts.running && isAwaited", "false"],
  "door-started-since-plan": ["store/remover.ts", "isRunning(object) && !mayStop", "false"],

  "door-project-stays-kept": ["door/creations.ts", "if (described.project)", "if (false)"],
  "door-keep-marker": ["store/keeping.ts", "if (labelsSuffice && !resources.get(key))", "if (true)"],
  "door-nonce-on-create": [
    "door/creations.ts",
    " || bosnLabelsOf(volume.labels)?.generation !== bosnLabelsOf(labels)?.generation",
    "",
  ],
  "door-nonce-in-proof": ["store/proof.ts", "metadata.generation === generation.nonce", "true"],
  "door-prune-users": ["cleanup/gc/plan.ts", "users.every((user) => user === workspace)", "true"],
  "door-borrowed-volumes": ["door/creations.ts", ", ...await borrowedVolumes(objects, container, host)", ""],
  "door-anonymous-volumes-stay": ["store/remover.ts", '{ volumes: "stay" }', "{}"],
  "door-half-removed": ["door/creations.ts", "await store.discardIfHalfRemoved(name);", ""],
  "trash-before-removal": ["store/remover.ts", "if (!isData) return", "if (true) return"],
  "clean-only-idle": ["cleanup/scan/clean.ts", '{ by: "consent", onlyIdle: true }', '{ by: "consent" }'],
  "door-leases-first": ["door/creations.ts", "if (metadata) await lease.expect(", "if (!metadata) await lease.expect("],
  "reset-proof": ["daemon/app/reset.ts", "isProven(one, volume, registry.id)", "true"],
  "fork-holds-sources": ["sandbox/packs/snapshots.ts", "lease.reserve(", "void ("],
  "own-name-in-path": [
    "door/isolation/names.ts",
    "if (moved !== name) exchange.redirect",
    "if (false) exchange.redirect",
  ],
  "adopted-proof": ["store/proof.ts", " && object.createdAt === generation.createdAt", ""],

  "copy-catches-up": ["store/volumes/copy.ts", "await files.update(", "void ("],
  "copy-spares-users-pause": ["store/volumes/copy.ts", "!usersOwn.includes(id)", "true"],
  "replace-survives-crash": [
    "store/trash/settle.ts",
    "await settleReplacement(store, files, operation);",
    "operation.end();",
  ],
  "replace-stops-late-writers": [
    "store/trash/replace.ts",
    "for (const { id } of await writersOf(store, volumes)) await objects.stop(id);",
    "",
  ],
  "replace-pauses-again": ["store/trash/replace.ts", ", ...await pauseAgain(store, paused)", ""],
  "replace-drops-spent-entry": [
    "store/trash/replace.ts",
    "if (entry && await files?.contentOf(",
    "if (false && await files?.contentOf(",
  ],
  "restore-survives-crash": [
    "store/trash/settle.ts",
    "if (volume && source !== undefined && await",
    "if (false && await",
  ],
  "removal-gives-files-back": ["store/trash/settle.ts", "await files.move(vaultName(id), name);", ""],
};

const CHECKOUT = resolve(import.meta.dirname ?? ".", "..");
/** The simulation is the likeliest to notice, and its scripted histories are the quickest. */
const SUITES = [
  ...["door_races", "races", "copies", "consent", "isolation", "data", "simulation"].map((name) =>
    `tests/simulation/${name}_test.ts`
  ),
  "tests/unit",
];

function say(line: string): void {
  Deno.stdout.writeSync(encode(`${line}\n`));
}

/** The name of the first test that fails. */
async function firstFailure(root: string): Promise<string | undefined> {
  for (const suite of SUITES) {
    const args = ["test", "-A", "--no-check", "--fail-fast", suite];
    const options = { cwd: root, env: { NO_COLOR: "1" }, check: false, timeoutMs: 5 * MINUTE };
    const { code, stdout, stderr } = await run(Deno.execPath(), args, options);
    if (code === 0) continue;
    const name = /^(.+) \.\.\. FAILED/m.exec(stdout)?.[1];
    // A mutation that does not even load has been noticed by no test.
    if (name === undefined) throw new Error(`${suite} did not run:\n${stdout}${stderr}`);
    return `${suite}: ${name}`;
  }
}

async function failureWith(root: string, [file, check, without]: Mutation): Promise<string | undefined> {
  const path = join(root, "src", file);
  const original = await Deno.readTextFile(path);
  if (original.split(check).length !== 2) throw new Error(`src/${file} must have exactly one \`${check}\``);
  await Deno.writeTextFile(path, original.replace(check, () => without));
  try {
    return await firstFailure(root);
  } finally {
    await Deno.writeTextFile(path, original);
  }
}

async function countSurvivors(names: readonly string[]): Promise<number> {
  const chosen = names.map((name) => {
    const mutation = MUTATIONS[name];
    if (!mutation) throw new Error(`There is no mutation ${name}. Choose from: ${Object.keys(MUTATIONS).join(", ")}.`);
    return { name, mutation };
  });
  await using scratch = await scratchDirectory();
  cpSync(CHECKOUT, scratch.path, { recursive: true, filter: (path) => path !== join(CHECKOUT, ".git") });
  const broken = await firstFailure(scratch.path);
  if (broken) throw new Error(`A test fails with no mutation. ${broken}`);

  let survivors = 0;
  for (const { name, mutation } of chosen) {
    const failure = await failureWith(scratch.path, mutation);
    if (!failure) survivors++;
    say(`${name}: ${failure ? `caught by ${failure}` : "NOT CAUGHT"}`);
  }
  say(`${chosen.length - survivors} of ${chosen.length} caught`);
  return survivors;
}

if (import.meta.main) {
  Deno.exit(await countSurvivors(Deno.args.length > 0 ? Deno.args : Object.keys(MUTATIONS)) > 0 ? 1 : 0);
}
