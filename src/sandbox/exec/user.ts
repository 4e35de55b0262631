// Running as someone other than root, with volumes and a home that they can write.
import { posix } from "node:path";
import { BosnError } from "../../base/errors.ts";
import type { EngineApi } from "../../engine/api.ts";
import { runToEnd, scriptArgv } from "../../engine/exec.ts";
import { isWithin } from "../../config/manifest/written_stack.ts";
import type { Host } from "../../base/platform/host.ts";

const HOST_USER_HOME = "/home/bosn";

export interface SandboxUser {
  /** Docker's `user[:group]`. */
  readonly id: string;
  /** Set for the caller's own ids, which the image knows nothing of. */
  readonly home?: string;
}

export function sandboxUser(
  declared: string | undefined,
  imageUser: string,
  caller: Host,
  rootless: boolean,
): SandboxUser {
  if (declared !== "host") return { id: declared ?? (imageUser || "0") };
  // Under a rootless engine it is root inside that maps to the caller.
  return rootless || !caller.uid ? { id: "0" } : { id: `${caller.uid}:${caller.gid}`, home: HOST_USER_HOME };
}

export function isRoot({ id }: SandboxUser): boolean {
  return /^(0|root)(:|$)/.test(id);
}

/**
 * The directories to hand over, each marked `tree` or `top`. Nothing on or above a bind is walked, so no host file
 * ever changes owner.
 */
export function pathsToOwn(user: SandboxUser, volumes: readonly string[], binds: readonly string[]): string[] {
  const { home } = user;
  const belowHome = (path: string): string[] =>
    home && isWithin(path, home) ? [...belowHome(posix.dirname(path)), path] : [];
  const parents = [...volumes, ...binds].flatMap((path) => belowHome(posix.dirname(path)));
  const plain = [...new Set([...belowHome(home ?? "/"), ...parents])].filter((path) =>
    !binds.some((bind) => isWithin(path, bind))
  );
  return [
    ...plain.map((path) => `top:${path}`),
    ...volumes.map((path) => `${binds.some((bind) => isWithin(bind, path)) ? "top" : "tree"}:${path}`),
  ];
}

// Many tools refuse to run for a user with no passwd entry. Under `userns-remap`, a new volume has the owner of the
// image's own files, which is not 0.
const PREPARE = `
owner=$1 home=$2; shift 2
if [ -n "$home" ] && ! grep -qs "^[^:]*:[^:]*:\${owner%:*}:" /etc/passwd; then
  echo "bosn:x:$owner::$home:/bin/sh" >>/etc/passwd
  grep -qs "^[^:]*:[^:]*:\${owner#*:}:" /etc/group || echo "bosn:x:\${owner#*:}:" >>/etc/group
fi
for entry; do
  path=\${entry#*:}
  mkdir -p "$path" || exit
  case $(stat -c %u "$path") in 0|"$(stat -c %u /bin/)") ;; *) continue ;; esac
  case $entry in tree:*) chown -hR "$owner" "$path";; *) chown "$owner" "$path";; esac || exit
done`;

export async function prepareUser(
  api: EngineApi,
  containerId: string,
  user: SandboxUser,
  paths: readonly string[],
): Promise<void> {
  if (isRoot(user) || (paths.length === 0 && !user.home)) return;
  const argv = scriptArgv(PREPARE, user.id, user.home ?? "", ...paths);
  const { exitCode, output } = await runToEnd(api, containerId, { argv, user: "0" });
  if (exitCode === 0) return;
  throw new BosnError(
    "sandbox.start_failed",
    `Cannot give the user ${user.id} its volumes: ${output.trim()}`,
    "Set `user` to one that the image has, or to numeric ids.",
  );
}
