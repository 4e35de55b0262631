import { measureNow, storageAsMeasured, storageNow } from "../../daemon/views/storage.ts";
import { dial } from "../client.ts";
import { SECOND } from "../../base/clock.ts";
import { exists } from "../../base/platform/files.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { readMetrics } from "../../daemon/views/metrics.ts";
import { scopeHere } from "../../daemon/views/sandboxes.ts";
import { survey } from "../../daemon/views/status.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { systemUnitPath } from "../integrations/autostart.ts";
import { restoreCommand } from "../screens/disposals.ts";
import { sandboxFields, scopeLine } from "../screens/sandboxes.ts";
import { configFields, statusFields } from "../screens/status_fields.ts";
import { historyChart } from "../screens/status_history.ts";
import { totalText } from "../screens/status_storage.ts";
import { statusText } from "../screens/status_text.ts";
import { withProgress } from "../progress.ts";
import { openReader } from "../views.ts";

const DAEMON_WITHIN_MS = 2 * SECOND;

export async function main(call: Call): Promise<number> {
  if (call.has("prometheus") && (call.has("json") || call.has("history"))) {
    throw usageError("--prometheus is a format of its own, so it cannot go with --json or --history.", call.verb);
  }
  using reader = await openReader(call);
  const policy = reader.policy();
  if (call.has("history")) {
    const samples = reader.registry?.history.samples() ?? [];
    const history = samples.map(({ at, managedBytes, freeBytes }) => ({
      at: at / 1000,
      managed_bytes: managedBytes,
      free_bytes: freeBytes,
    }));
    return call.report({ history }, () => historyChart(samples, policy.values.shared_cache_ceiling, Date.now()));
  }
  if (call.has("prometheus")) {
    using daemon = await dial(call.paths, DAEMON_WITHIN_MS).catch(() => undefined);
    const metrics = await readMetrics(call, policy.values, daemon !== undefined);
    return call.report({}, () => metrics);
  }
  const contents = await withProgress("asking the engine", (progress) => measureNow(reader, progress));
  const seen = reader.registry && await survey(reader, reader.registry, policy.values, contents);
  const status = seen?.view;
  const here = scopeHere(reader, seen?.listing);

  const scope = here ? { ...sandboxFields(here.summary), image: here.image, mounts: here.mounts } : null;
  const measured = contents && storageNow(contents, reader.registry, status);
  if (status) {
    const storage = measured ?? storageAsMeasured(status);
    return call.report(
      { ...statusFields(status, policy), total_bytes: storage.bytes, scope },
      () =>
        statusText(status, storage, policy, {
          home: homeDirectory(call.host),
          all: call.has("all"),
          here: here && scopeLine(here),
          undo: (name) => restoreCommand(call, [name]),
        }),
    );
  }
  return call.report(
    {
      registered: 0,
      storage: "not initialized",
      config: configFields(policy),
      total_bytes: measured?.bytes ?? null,
      scope,
    },
    () =>
      (measured ? `The engine stores ${totalText(measured)}. \`bosn scan\` shows what that is.\n` : "") +
      "bosn looks after none of it yet. `bosn enable` starts that." +
      (call.host.uid !== 0 && exists(systemUnitPath(call.host))
        ? "\nThis host's own daemon runs as root: use `sudo bosn status`."
        : ""),
  );
}
