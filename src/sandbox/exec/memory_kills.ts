import type { EngineApi } from "../../engine/api.ts";
import { runToEnd, scriptArgv } from "../../engine/exec.ts";

const READ = `for file in memory.events memory/memory.oom_control; do
  while read -r name count; do [ "$name" = oom_kill ] && echo "$count"; done </sys/fs/cgroup/$file
done 2>/dev/null`;
const CONTAINERS_KEPT = 1000;

/** The kernel's count at the last look, by container. It starts again when the container does. */
const counts = new Map<string, number>();

/** Whether the kernel has killed anything in the container for memory since this was last asked. */
export async function wasKilledForMemory(api: EngineApi, containerId: string): Promise<boolean> {
  const count = parseInt((await runToEnd(api, containerId, { argv: scriptArgv(READ), user: "0" })).output) || 0;
  const before = counts.get(containerId);
  if (counts.size >= CONTAINERS_KEPT) counts.clear();
  counts.set(containerId, count);
  return count > 0 && count !== before;
}
