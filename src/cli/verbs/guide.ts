import { attempt } from "../../base/errors.ts";
import { composeSettings } from "../../compose/checkouts.ts";
import { findProject } from "../../compose/files.ts";
import { hasStack } from "../compose_project.ts";
import type { Call } from "../call.ts";
import { openReader } from "../views.ts";

// Users paste the guide into files that nobody updates, so the guide names no task, no service and no default.
const SANDBOX = [
  "`bosn tasks` lists the tasks. Run one with `bosn TASK -- ARGS`, or any command with `bosn run -- CMD`.",
  "Do not build first: bosn rebuilds what has changed. If your call times out during a build, repeat it to rejoin. `bosn inputs` explains a rebuild.",
  "Only mounts and volumes last. Declare tools in the project's files; do not install them by hand.",
];
const COMPOSE = [
  "`bosn up` starts this checkout's Compose services and waits until they are healthy. `bosn logs SERVICE` shows their output, and `bosn down` stops them.",
  "Run `bosn snapshot save` before a migration or anything else that could damage the data. `bosn snapshot restore` goes back, and `bosn reset VOLUME` starts a volume afresh.",
];
const PORTS = {
  routed:
    "In a linked worktree, the Compose file's TCP ports reach that worktree's own services, from any program that runs in it. A refused connection means that they are down. `bosn ls` has an address for the browser.",
  moved:
    "In a linked worktree, the services have other host ports than the Compose file says. `bosn port SERVICE PORT` prints one.",
  off:
    "Worktrees share the Compose file's fixed ports and names, so a port may reach another checkout's service. `bosn ls` shows whose runs.",
};
const ALWAYS = [
  "Write `bosn docker ...` for `docker ...`, and `bosn wrap -- CMD` for a program that uses Docker.",
  "A command's output and exit code are its own. bosn's failures start `bosn: [CODE]` and end with a `next:` line; follow it. Add `--json` before the verb for `{ok, code, message, next}`.",
  "Never prune or delete Docker objects to make room. `bosn status` shows what is stored, and `bosn gc --apply` removes what is due.",
  "`bosn done` deletes this checkout's caches. In a linked worktree it also stops its containers and moves its data to the trash, so run it there only when the worktree is finished with. Leave `--data` and `--pinned` to the user.",
  "A data volume that was removed by mistake is in `bosn trash`, and `bosn restore NAME` brings it back. Leave `bosn clean` to the user.",
  "`bosn doctor` finds what is wrong, and `bosn help VERB` has the flags.",
];

export async function main(call: Call): Promise<number> {
  using reader = await openReader(call);
  const project = findProject(call.cwd, call.host.env, []);
  const settings = project && attempt(() => composeSettings(project.directory, reader.policy().values));
  const points = [
    ...hasStack(call) ? SANDBOX : project ? COMPOSE : [],
    ...settings ? [PORTS[settings.isolation === "off" ? "off" : settings.ports ?? "routed"]] : [],
    ...ALWAYS,
  ];
  const guide = [
    "## Docker, through bosn",
    "This project runs its containers with bosn, which keeps their caches warm and cleans up after them.",
    points.map((point) => `- ${point}`).join("\n"),
  ].join("\n\n");
  return call.report({ guide }, () => guide);
}
