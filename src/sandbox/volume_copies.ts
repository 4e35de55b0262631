import { BosnError } from "../base/errors.ts";
import { runToEnd, scriptArgv } from "../engine/exec.ts";
import type { ImageDetails } from "../engine/objects.ts";
import type { StatePaths } from "../platform/state_paths.ts";
import type { Lease } from "../resources/lease.ts";
import { withScratch } from "./containers.ts";

/** With the image's own `cp`, in a container that has only the two volumes: the sandbox may have binds inside its own. */
export async function copyVolume(
  paths: StatePaths,
  lease: Lease,
  image: ImageDetails,
  from: string,
  to: string,
): Promise<void> {
  const mounts = [{ source: from, target: "/bosn/.from", readonly: true }, { source: to, target: "/bosn/.to" }]
    .map((mount) => ({ ...mount, type: "volume", labels: {} } as const));
  const script =
    'cd /bosn && cp -a .from/. .to/ && chown "$(stat -c %u:%g .from)" .to && chmod "$(stat -c %a .from)" .to';
  const { exitCode, output } = await withScratch(
    paths,
    lease,
    { image, env: {}, binds: [], mounts },
    ({ id }) => runToEnd(lease.store.engine.api, id, { argv: scriptArgv(script), user: "0" }),
  );
  if (exitCode !== 0) {
    throw new BosnError(
      "fork.failed",
      `Cannot copy the volume ${from}: ${output.trim()}`,
      "Check the free space with `bosn status`, and fork again.",
    );
  }
}
