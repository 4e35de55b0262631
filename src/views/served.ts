import type { ResolvedPolicy } from "../policy/policy.ts";
import { listProjects } from "./projects.ts";
import type { Reader } from "./reader.ts";
import { listSandboxes, type ScopeHere, scopeHere } from "./sandboxes.ts";
import { type StatusView, survey } from "./status.ts";
import { listTasks } from "./tasks.ts";

/** The views that a daemon serves, because loading their code takes several times as long as running it. */
export const SERVED_VIEWS = {
  async status(reader: Reader): Promise<{ policy: ResolvedPolicy; status?: StatusView; here?: ScopeHere }> {
    const [policy, registry] = [reader.policy(), reader.registry];
    const seen = registry && await survey(reader, registry, policy.values);
    return { policy, status: seen?.view, here: scopeHere(reader, seen?.listing) };
  },
  "sandboxes": listSandboxes,
  "projects": listProjects,
  "tasks": (reader: Reader) => listTasks(reader, false),
  "tasks-with-digests": (reader: Reader) => listTasks(reader, true),
};

export type ViewName = keyof typeof SERVED_VIEWS;
export type ViewOf<Name extends ViewName> = Awaited<ReturnType<typeof SERVED_VIEWS[Name]>>;
