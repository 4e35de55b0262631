// The checks behind `doctor`. None changes anything, and none needs the daemon.
import { accessSync, constants } from "node:fs";
import { SECOND } from "../../base/clock.ts";
import { BosnError, messageOf } from "../../base/errors.ts";
import { plural, shellWord } from "../../base/text.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import { VERSION } from "../../base/version.ts";
import { type Engine, readEngineInfo } from "../../engine/engine.ts";
import { exists } from "../../base/platform/files.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import type { ResolvedPolicy } from "../../config/policy/policy.ts";
import { shortName } from "../../model/names.ts";
import { NEXT_MAINTENANCE, type Registry, verifyDatabase } from "../../store/registry/registry.ts";
import { scopeName } from "../../store/scope/scope_name.ts";
import type { Reader } from "../../daemon/views/reader.ts";
import { targetHere } from "../../daemon/views/sandboxes.ts";
import { type StatusView, survey } from "../../daemon/views/status.ts";
import { autostartFinding } from "../autostart.ts";
import type { Call } from "../call.ts";
import { dial } from "../client.ts";
import { changedPolicy, sizeOf } from "../screens/status_text.ts";
import { openReader } from "../views.ts";
import { adoptionFindings } from "./adoption_findings.ts";
import { engineFindings } from "./engine_findings.ts";
import { bosnCommand, type Finding, finding } from "./finding.ts";
import { shimsFinding } from "./shims_finding.ts";

const TOLERATED_SKEW_MS = SECOND;
const DAEMON_WITHIN_MS = 2 * SECOND;

export async function runChecks(call: Call): Promise<Finding[]> {
  const findings: Finding[] = [];
  /** A check that throws is a finding like any other, and the rest go on. */
  const attempt = async <T>(
    check: string,
    work: () => T | Promise<T>,
    fix?: (error: BosnError) => string[] | undefined,
  ): Promise<T | undefined> => {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof BosnError)) throw error;
      const { code, message, next } = error;
      const commands = fix?.(error);
      findings.push({ check, level: "fail", code, next, commands, detail: commands ? message : `${message}\n${next}` });
    }
  };

  using reader = await openReader(call);
  const registry = await attempt("registry", () => {
    requireWritable(call.paths);
    verifyDatabase(call.paths.database);
    const opened = reader.registry;
    const detail = opened ? `${opened.id} in ${call.paths.root}, intact` : `none yet in ${call.paths.root}`;
    findings.push(finding("registry", "ok", detail));
    return opened;
  }, ({ code }) => code === "registry.unreadable" ? recoverySteps(call) : undefined);
  const policy = await attempt("policy", () => reader.policy());
  if (policy) findings.push(policyFinding(policy));
  const engine = await attempt("engine", async () => {
    const reached = await reader.engine();
    findings.push(...await engineFindings(reached, call.host), await clockFinding(reached));
    return reached;
  });
  await attempt("daemon", async () => findings.push(await daemonFinding(call)));
  findings.push(autostartFinding(call), shimsFinding(call));

  await attempt("scope", () => findings.push(...scopeFindings(reader, registry)));

  const dueAt = registry?.get(NEXT_MAINTENANCE);
  if (dueAt !== undefined) {
    const wait = dueAt - Date.now();
    const detail = wait > 0 ? `next pass in ${formatDuration(wait)}` : "a pass is due when the daemon next runs";
    findings.push(finding("maintenance", "ok", detail));
  }
  const seen = registry && policy && engine && await attempt("disk", () => survey(reader, registry, policy.values));
  if (seen) {
    const { total, count, disk, advisories } = seen.view;
    const managed = total.count === 0 ? "nothing" : sizeOf(total);
    const cost = `${managed} in ${plural(count, "resource")}; ${formatBytes(disk?.freeBytes ?? null)} free`;
    findings.push(finding("disk", advisories.length > 0 ? "warn" : "ok", [cost, ...advisories].join("\n")));
    if (policy.values.manage === "engine") findings.push(manageFinding(seen.view));
  }
  if (engine && !findings.some(({ check, level }) => check === "registry" && level === "fail")) {
    await attempt(
      "registries",
      async () => findings.push(...adoptionFindings(call, seen?.listing ?? await engine.objects.list(), registry)),
    );
  }
  return findings;
}

/** Kept data shows that someone works on this host, and their other objects may be precious too. */
function manageFinding({ resources, trash }: StatusView): Finding {
  const kept = resources.filter(({ reason, isMarker }) => !isMarker && (reason === "kept-data" || reason === "pinned"));
  if (kept.length + trash.snapshots.count === 0) {
    return finding("manage", "ok", "the whole engine, beside no kept data");
  }
  const example = kept[0] ? shortName(kept[0].name) : "a snapshot";
  const detail = `manage = "engine" deletes anyone's unused images, containers and anonymous volumes for good, ` +
    `yet this host keeps data, such as ${example}.\nUnless nothing here is precious, take that line out of the policy.`;
  return finding("manage", "warn", detail);
}

function requireWritable({ root, database }: StatePaths): void {
  for (const path of [root, database].filter(exists)) {
    try {
      accessSync(path, constants.W_OK);
    } catch (error) {
      throw new BosnError(
        "state.unwritable",
        `This user lacks permission to write ${path}: ${messageOf(error)}`,
        `Restore it, as with \`chmod u+w ${shellWord(path)}\`, or choose another directory with --state-dir.`,
      );
    }
  }
}

/** The damaged files are moved aside, not changed. The id file and the labels hold all that a new database needs. */
function recoverySteps(call: Call): string[] {
  const { root, database } = call.paths;
  const backup = shellWord(`${root}/damaged-${new Date().toISOString().replace(/\D/g, "").slice(0, 14)}`);
  return [
    bosnCommand(call, "__daemon", "--stop"),
    `mkdir ${backup}`,
    // PowerShell expands a pattern between quotes, and no other shell does.
    `mv ${call.host.os === "windows" ? shellWord(`${database}*`) : `${shellWord(database)}*`} ${backup}`,
    bosnCommand(call, "gc"),
  ];
}

function policyFinding(policy: ResolvedPolicy): Finding {
  const changed = changedPolicy(policy).map(({ key, shown, origin }) => `${key} is ${shown}, from ${origin}`);
  return finding("policy", "ok", changed.join("\n") || "all defaults");
}

function scopeFindings(reader: Reader, registry: Registry | undefined): Finding[] {
  const target = targetHere(reader, registry);
  if (!target) return [];
  const { record: { key, isolation }, reason, degraded } = target;
  const detail = `${scopeName(key)} (${key}), isolation ${isolation}, from ${reason}`;
  return [{
    check: "scope",
    level: degraded ? "warn" : "ok",
    detail: degraded ? `${detail}\ndegraded: ${degraded}` : detail,
    fields: { scope: { name: scopeName(key), scope: key, isolation, reason, degraded: degraded !== undefined } },
  }];
}

async function clockFinding({ api }: Engine): Promise<Finding> {
  const before = Date.now();
  const { time } = await readEngineInfo(api);
  const skew = Math.max(0, before - time, time - Date.now());
  if (skew <= TOLERATED_SKEW_MS) return finding("clock", "ok", "the engine's agrees with this machine's");
  const offset = `${formatDuration(skew)} ${time < before ? "behind" : "ahead"}`;
  const detail = `The engine's clock is ${offset}, which misleads tools that go by file times.`;
  return finding("clock", "fail", detail, "docker run --rm --privileged busybox hwclock -s");
}

async function daemonFinding(call: Call): Promise<Finding> {
  using connection = await dial(call.paths, DAEMON_WITHIN_MS);
  if (!connection) return finding("daemon", "ok", "not running; the next command starts it");
  const { pid, version } = connection;
  const handover = version === VERSION ? "" : "; the next command takes over";
  return finding("daemon", "ok", `PID ${pid}, version ${version}${handover}`);
}
