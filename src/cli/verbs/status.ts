import { homeDirectory } from "../../base/platform/host.ts";
import { scopeHere } from "../../daemon/views/sandboxes.ts";
import { survey } from "../../daemon/views/status.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { restoreCommand } from "../screens/disposals.ts";
import { sandboxFields, scopeLine } from "../screens/sandboxes.ts";
import { configFields, statusFields } from "../screens/status_fields.ts";
import { historyChart } from "../screens/status_history.ts";
import { statusMetrics } from "../screens/status_metrics.ts";
import { statusText } from "../screens/status_text.ts";
import { openReader } from "../views.ts";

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
  const seen = reader.registry && await survey(reader, reader.registry, policy.values);
  const status = seen?.view;
  const here = scopeHere(reader, seen?.listing);
  if (call.has("prometheus")) return call.report({}, () => statusMetrics(status, policy.values));
  const scope = here ? { ...sandboxFields(here.summary), image: here.image, mounts: here.mounts } : null;
  if (status) {
    return call.report(
      { ...statusFields(status, policy), scope },
      () =>
        statusText(status, policy, {
          home: homeDirectory(call.host),
          all: call.has("all"),
          here: here && scopeLine(here),
          undo: (name) => restoreCommand(call, [name]),
        }),
    );
  }
  return call.report(
    { registered: 0, storage: "not initialized", config: configFields(policy), scope },
    () => `Nothing is registered in ${call.paths.root} yet. \`bosn scan\` shows what the engine stores.`,
  );
}
