import { currentInstallation, selfCommand } from "../base/platform/self.ts";
import type { StatePaths } from "../base/platform/state_paths.ts";
import { whenKilled } from "../base/platform/when_killed.ts";

/**
 * While the daemon has paused a container, is moving a volume or serves a Docker client, its death would leave that
 * stuck until the next bosn command. Until the result is disposed of, a new daemon therefore starts if this one dies.
 */
export function restartIfKilled({ root }: StatePaths): Disposable {
  const start = selfCommand(currentInstallation(), ["--state-dir", root, ":daemon", "start"]);
  return whenKilled('[ -f "$1/run/endpoint.json" ] && shift && exec "$@"', [root, ...start]);
}
