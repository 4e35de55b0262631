import { attempt } from "../../base/errors.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { load } from "../../base/platform/load.ts";
import { scanEngine } from "../../daemon/views/scan.ts";
import { usageError } from "../arguments.ts";
import type { Call } from "../call.ts";
import { scanText } from "../screens/scan.ts";
import { withProgress } from "../progress.ts";
import { openReader } from "../views.ts";

export async function main(call: Call): Promise<number> {
  const isBrowsing = call.has("interactive");
  if (isBrowsing && (call.has("json") || !Deno.stdin.isTerminal() || !Deno.stdout.isTerminal())) {
    throw usageError("scan -i needs a terminal, and cannot go with --json.", call.verb);
  }
  using reader = await openReader(call);
  const cwd = attempt(() => call.cwd) ?? "/";
  const view = await withProgress("asking the engine", (progress) => scanEngine(reader, cwd, progress));
  if (isBrowsing) {
    return await (await load<typeof import("../browser/browse.ts")>("cli/browser/browse.ts")).browse(
      call,
      reader,
      view,
    );
  }
  const groups = view.groups.map(({ handle: _, lastUsedAt, directory, directoryState, ...rest }) => ({
    ...rest,
    directory: directory ?? null,
    directory_state: directoryState ?? null,
    last_used: lastUsedAt && lastUsedAt / 1000,
  }));
  const { bytes, isLowerBound, cleanableBytes, disk } = view;
  return call.report(
    {
      total_bytes: bytes,
      lower_bound: isLowerBound,
      cleanable_bytes: cleanableBytes,
      free_bytes: disk?.freeBytes ?? null,
      groups,
    },
    () => scanText(view, call.has("all"), homeDirectory(call.host), Date.now()),
  );
}
