// `wrap` and the hook set their variables once, but a program under them may call Docker from any directory and with
// any Compose file. These scripts go first on its PATH, and ask for the right door and project name for each call.
import { shellWord } from "../../base/text.ts";
import { ifExists, replaceFile } from "../../platform/files.ts";
import type { Environment, Host } from "../../platform/host.ts";
import { currentInstallation, selfCommand } from "../../platform/self.ts";
import type { StatePaths } from "../../platform/state_paths.ts";
import { markerOf, programsOnPath } from "./lookup.ts";
import { SHIM_NAMES, type ShimName } from "./shim_text.ts";

/** The directory that the door was opened for. Calls from there reuse it, except Compose, build and context calls. */
const DOOR_DIRECTORY = "BOSN_DOOR_DIRECTORY";
const OWN_PATH = "BOSN_DOOR_PATH";
const USERS_BASH_ENV = "BOSN_OUTER_BASH_ENV";

function scriptOf(name: ShimName, directory: string, stateRoot: string): string {
  const ask = selfCommand(currentInstallation(), ["--state-dir", stateRoot, ":hook", "env"]).map(shellWord).join(" ");
  const through = selfCommand(currentInstallation(), ["--state-dir", stateRoot, ":docker"]).map(shellWord).join(" ");
  const leading = name === "docker" ? "" : "compose ";
  return `#!/bin/sh
# ${markerOf(name)}
_bosn_own=${shellWord(directory)} _bosn_path=:$PATH:
while :; do
  case $_bosn_path in
    *:"$_bosn_own":*) _bosn_path=\${_bosn_path%%:"$_bosn_own":*}:\${_bosn_path#*:"$_bosn_own":} ;;
    *) break ;;
  esac
done
_bosn_path=\${_bosn_path#:}
PATH=\${_bosn_path%:}

# A program that has set DOCKER_HOST itself means another engine.
case \${DOCKER_HOST-} in unix://*/door-*.sock)
  # bosn has something to say after a prune.
  case " ${leading}$* " in " "*" prune "*) [ -n "\${BOSN_DOCKER_FORWARDING-}" ] || exec ${through} ${leading}"$@" ;; esac
  case " ${leading}$* " in *" compose "*|*" build"*|*" context "*) _bosn_door= ;; *) _bosn_door=\${${DOOR_DIRECTORY}-} ;; esac
  [ "$_bosn_door" -ef . ] || eval "$(${ask} $$ -- ${name === "docker" ? "docker" : "docker compose"} "$@" </dev/null)"
esac

# \`-v "$(command -v docker)":...\` means the real program.
case $* in *"$_bosn_own/${name}"*)
  for _bosn_word; do
    shift
    case $_bosn_word in *"$_bosn_own/${name}"*)
      _bosn_word=\${_bosn_word%%"$_bosn_own/${name}"*}$(command -v ${name})\${_bosn_word#*"$_bosn_own/${name}"}
    esac
    set -- "$@" "$_bosn_word"
  done
esac
exec ${name} "$@"
`;
}

/** A login shell may set PATH afresh. Bash reads the file that BASH_ENV names after that. */
const AFTER_LOGIN = `shopt -q login_shell && [ -n "\${${OWN_PATH}-}" ] && PATH=$${OWN_PATH}:$PATH
[ -z "\${${USERS_BASH_ENV}-}" ] || . "$${USERS_BASH_ENV}"
`;

function provide(path: string, text: string): void {
  if (ifExists(() => Deno.readTextFileSync(path)) === text) return;
  Deno.mkdirSync(path.slice(0, path.lastIndexOf("/")), { recursive: true });
  replaceFile(path, text, 0o700);
}

/** The variables that put them in place. A program that is not installed gets none, so that it still looks missing. */
export function callShimVariables({ paths, host }: { paths: StatePaths; host: Host }, cwd: string): Environment {
  const root = `${paths.run}/shims`;
  // PATH cannot hold a colon, and Bash would expand the rest in BASH_ENV.
  const names = /[:$`\\]/.test(root) ? [] : SHIM_NAMES.filter((name) => programsOnPath(host, name).length > 0);
  if (names.length === 0) return {};
  for (const name of names) provide(`${root}/${name}/${name}`, scriptOf(name, `${root}/${name}`, paths.root));
  provide(`${root}/after-login.bash`, AFTER_LOGIN);
  const directories = names.map((name) => `${root}/${name}`);
  const { PATH = "", BASH_ENV = "" } = host.env;
  return {
    PATH: [...directories, ...PATH.split(":").filter((directory) => !directories.includes(directory))].join(":"),
    BASH_ENV: `${root}/after-login.bash`,
    ...BASH_ENV.endsWith("/after-login.bash") ? {} : { [USERS_BASH_ENV]: BASH_ENV },
    [OWN_PATH]: directories.join(":"),
    [DOOR_DIRECTORY]: cwd,
  };
}
