// The parts of `enable --ci`: a policy for the whole engine, and a system service that keeps root's daemon up.
import { dirname } from "node:path";
import { BosnError } from "../base/errors.ts";
import { exists, ifExists } from "../base/platform/files.ts";
import { requireRootsOwn } from "../base/platform/root_files.ts";
import { currentInstallation } from "../base/platform/self.ts";
import { homeDirectory } from "../base/platform/host.ts";
import { decode } from "../base/text.ts";
import { loadPolicy, policyPath } from "../config/policy/policy.ts";
import type { Policy } from "../config/policy/policy_keys.ts";
import { install, launchOf, uninstall } from "./autostart.ts";
import type { Call } from "./call.ts";
import { ask, dial } from "./client.ts";
import { systemRoot, systemService, systemUnitPath } from "./integrations/autostart.ts";
import { addMarkedLine } from "./integrations/marked_lines.ts";
import type { Part } from "./machine_setup.ts";

export const CI_POLICY = { manage: "engine", door_data: "cache" } as const satisfies Partial<Policy>;

/** Where Debian's node_exporter reads, and where its own documents suggest. */
const TEXTFILE_DIRECTORIES = [
  "/var/lib/prometheus/node-exporter",
  "/var/lib/node_exporter/textfile_collector",
] as const;

/** Throws unless only root can change what the service would run and read. */
export function requireSafeForRoot(call: Call): void {
  const { host, paths } = call;
  const { compiled, executable, root } = currentInstallation();
  const libraries = host.env.DENO_DIR || `${host.env.XDG_CACHE_HOME || `${homeDirectory(host)}/.cache`}/deno`;
  requireRootsOwn({
    paths: [
      executable,
      call.absolute(policyPath(host)),
      paths.root,
      ...compiled ? [] : [root, call.absolute(libraries)],
    ],
    trees: compiled
      ? []
      : ["main.ts", "deno.json", "deno.lock", "src", "npm", "node_modules"].map((name) => `${root}/${name}`),
  });
}

export function requireCiHost(call: Call): void {
  if (call.host.os !== "linux" || call.host.uid !== 0) {
    throw new BosnError(
      "enable.failed",
      "--ci installs a systemd service, so it needs root on Linux.",
      "Run `sudo -H bosn enable --ci`.",
    );
  }
  requireSafeForRoot(call);
}

function policyPart(call: Call): Part {
  const file = call.absolute(policyPath(call.host));
  const { values, origins } = loadPolicy(file, []);
  const lacking = Object.entries(CI_POLICY).filter(([key, value]) => values[key as keyof Policy] !== value);
  return {
    name: "policy",
    summary: "bounds the whole engine, and makes all new objects caches",
    files: [file],
    state: lacking.length === 0 ? "on" : undefined,
    turnOn(): void {
      const [key, value] = lacking.find(([key]) => origins[key as keyof Policy] !== "default") ?? [];
      if (key) throw new BosnError("policy.invalid", `${file} sets ${key} already.`, `Change it to "${value}" there.`);
      for (const [key, value] of lacking) addMarkedLine(file, `${key} = "${value}"`);
    },
  };
}

function metricsPart(call: Call): Part {
  const file = call.absolute(policyPath(call.host));
  const stated = loadPolicy(file, []).values.metrics_file;
  const directories = TEXTFILE_DIRECTORIES.map((directory) => systemRoot(call.host) + directory);
  const path = stated || `${directories.find(exists) ?? directories.at(-1)}/bosn.prom`;
  return {
    name: "metrics",
    summary: "are written for node_exporter after each collection",
    files: [path, file],
    state: stated ? "on" : undefined,
    turnOn(): void {
      Deno.mkdirSync(dirname(path), { recursive: true });
      addMarkedLine(file, `metrics_file = ${JSON.stringify(path)}`);
    },
  };
}

function servicePart(call: Call): Part {
  const path = systemUnitPath(call.host);
  const service = systemService(call.host);
  // A loopback port would be open to every user.
  const { env: { BOSN_PORT: _, ...env }, ...launch } = launchOf(call, "system");
  const wanted = decode(service.files[0].content({ ...launch, env }));
  return {
    name: "service",
    summary: "keeps the daemon up, whichever users run the jobs",
    files: [path],
    state: ifExists(() => Deno.readTextFileSync(path)) === wanted ? "on" : undefined,
    async turnOn(): Promise<void> {
      // The daemon that made the preview has the state directory, and would never retire under the new policy.
      using connection = await dial(call.paths);
      if (connection) await ask(connection, { verb: "stop" }).then(() => connection.channel.receive(), () => {});
      await install(service, { ...launch, env });
    },
  };
}

export function ciParts(call: Call): Part[] {
  return [policyPart(call), metricsPart(call), servicePart(call)];
}

export async function removeService(call: Call): Promise<void> {
  await uninstall(systemService(call.host));
}
