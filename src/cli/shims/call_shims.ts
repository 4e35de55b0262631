// `wrap` and the hook set their variables once, but a program under them may call Docker from any directory and with
// any Compose file. These scripts go first on its PATH, and ask for the right door and project name for each call.
import { shellWord } from "../../base/text.ts";
import { ifExists, replaceFile } from "../../platform/files.ts";
import type { Environment } from "../../platform/host.ts";
import { currentInstallation, selfCommand } from "../../platform/self.ts";
import type { Call } from "../call.ts";
import { markerOf, programsOnPath } from "./lookup.ts";
import { SHIM_NAMES, type ShimName } from "./shim_text.ts";

/** Where the door was asked for. A call from there that is not for Compose needs no second look. */
const DOOR_DIRECTORY = "BOSN_DOOR_DIRECTORY";

function scriptOf(name: ShimName, directory: string, stateRoot: string): string {
  const ask = selfCommand(currentInstallation(), ["--state-dir", stateRoot, ":hook", "env"]).map(shellWord).join(" ");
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
  case " ${leading}$* " in *" compose "*) _bosn_door= ;; *) _bosn_door=\${${DOOR_DIRECTORY}-} ;; esac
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

/** The variables that put them in place. A program that is not installed gets none, so that it still looks missing. */
export function callShimVariables({ paths, host }: Call, cwd: string): Environment {
  const directories = SHIM_NAMES.filter((name) => programsOnPath(host, name).length > 0).map((name) => {
    const directory = `${paths.run}/shims/${name}`;
    const [path, text] = [`${directory}/${name}`, scriptOf(name, directory, paths.root)];
    if (ifExists(() => Deno.readTextFileSync(path)) !== text) {
      Deno.mkdirSync(directory, { recursive: true });
      replaceFile(path, text, 0o700);
    }
    return directory;
  }).filter((directory) => !directory.includes(":"));
  const rest = (host.env.PATH ?? "").split(":").filter((directory) => !directories.includes(directory));
  return { PATH: [...directories, ...rest].join(":"), [DOOR_DIRECTORY]: cwd };
}
