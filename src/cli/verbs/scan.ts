import { attempt } from "../../base/errors.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import { scanEngine } from "../../daemon/views/scan.ts";
import type { Call } from "../call.ts";
import { writeTo } from "../output.ts";
import { scanText } from "../screens/scan.ts";
import { openReader } from "../views.ts";

const PROGRESS_EVERY_MS = 250;

export async function main(call: Call): Promise<number> {
  using reader = await openReader(call);
  const view = await withProgress((progress) => scanEngine(reader, attempt(() => call.cwd) ?? "/", progress));
  const groups = view.groups.map(({ lastUsedAt, directory, directoryState, ...rest }) => ({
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

/** On a terminal, one line that counts the seconds and is then cleared. */
async function withProgress<T>(work: (progress: (text: string) => void) => Promise<T>): Promise<T> {
  if (!Deno.stderr.isTerminal()) return await work(() => {});
  const startedAt = Date.now();
  let doing = "asking the engine";
  const draw = (): void => writeTo(Deno.stderr, `\r\x1b[K${doing}, ${Math.round((Date.now() - startedAt) / 1000)} s`);
  const timer = setInterval(draw, PROGRESS_EVERY_MS);
  try {
    return await work((text) => (doing = text, draw()));
  } finally {
    clearInterval(timer);
    writeTo(Deno.stderr, "\r\x1b[K");
  }
}
