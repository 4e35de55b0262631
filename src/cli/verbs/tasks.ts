import { listTasks } from "../../daemon/views/tasks.ts";
import type { Call } from "../call.ts";
import { table } from "../output.ts";
import { openReader } from "../views.ts";

export async function main(call: Call): Promise<number> {
  using reader = await openReader(call);
  const { manifest, stacks, tasks } = await listTasks(reader, call.has("json"));
  const fields = {
    manifest,
    stacks: Object.fromEntries(
      stacks.map(({ name, dockerfile, image, family, isDefault, digest, volumes, readiness }) => [
        name,
        { dockerfile, image, family, default: isDefault, content_digest: digest, volumes, readiness },
      ]),
    ),
    tasks: Object.fromEntries(tasks.map(({ name, ...task }) => [name, task])),
  };
  const taskRows = tasks.map((
    { name, stack, cmd, description = cmd },
  ) => [name, stack, description.trim().replace(/\s*\n[^]*/, " ...")]);
  const stackRows = stacks.map(({ name, isDefault, image, dockerfile, readiness }) => [
    isDefault ? `${name} (default)` : name,
    image ?? dockerfile ?? "",
    readiness.state,
  ]);
  return call.report(fields, () =>
    [
      tasks.length > 0 ? table([["TASK", "STACK", "COMMAND"], ...taskRows]) : `${manifest} declares no tasks.`,
      table([["STACK", "FROM", "STATE"], ...stackRows]),
    ].join("\n\n"));
}
