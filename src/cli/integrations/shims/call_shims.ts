// `wrap` and the hook set their variables once, but a program under them may call Docker from any directory, with any
// Compose file and for any engine. So they put shims first on its PATH, which decide for each call.

import { ifExists, replaceFile } from "../../../base/platform/files.ts";
import type { Environment, Host } from "../../../base/platform/host.ts";
import { currentInstallation } from "../../../base/platform/self.ts";
import type { StatePaths } from "../../../base/platform/state_paths.ts";
import { programsOnPath } from "./lookup.ts";
import { SHIM_NAMES, shimText } from "./shim_text.ts";

const OWN_PATH = "BOSN_DOOR_PATH";
const USERS_BASH_ENV = "BOSN_OUTER_BASH_ENV";
const USERS_ZDOTDIR = "BOSN_OUTER_ZDOTDIR";

/** A login shell may set PATH afresh. Bash reads the file that BASH_ENV names after that. */
const AFTER_LOGIN = `shopt -q login_shell && [ -n "\${${OWN_PATH}-}" ] && PATH=$${OWN_PATH}:$PATH
[ -z "\${${USERS_BASH_ENV}-}" ] || . "$${USERS_BASH_ENV}"
`;

/**
 * Zsh reads its start-up files from ZDOTDIR. Each of ours runs the user's file of the same name, and then puts the shims
 * first again. An interactive shell keeps its history there, so it gets the user's own directory back at once.
 */
function zshFile(name: string): string {
  return `_bosn_zdotdir=$ZDOTDIR
if [[ -n \${${USERS_ZDOTDIR}-} ]]; then ZDOTDIR=$${USERS_ZDOTDIR}; else unset ZDOTDIR; fi
[[ ! -r \${ZDOTDIR:-$HOME}/${name} ]] || source "\${ZDOTDIR:-$HOME}/${name}"
_bosn_path_first() { [[ $PATH == $${OWN_PATH}:* ]] || PATH=$${OWN_PATH}:$PATH }
_bosn_path_first
if [[ -o interactive ]]; then precmd_functions+=(_bosn_path_first)
else export ${USERS_ZDOTDIR}=\${ZDOTDIR-} ZDOTDIR=$_bosn_zdotdir; fi
`;
}

function provide(path: string, text: string): void {
  if (ifExists(() => Deno.readTextFileSync(path)) === text) return;
  Deno.mkdirSync(path.slice(0, path.lastIndexOf("/")), { recursive: true });
  replaceFile(path, text, 0o700);
}

/** The variables that the result of `callShimVariables` depends on. */
export function shellVariables({ env: { PATH = "", BASH_ENV = "", ZDOTDIR = "" } }: Host): Environment {
  return { PATH, BASH_ENV, ZDOTDIR };
}

/** The variables that put the shims in place. A program that is not installed gets none, so that it still looks missing. */
export function callShimVariables({ paths, host }: { paths: StatePaths; host: Host }): Environment {
  const root = `${paths.run}/shims`;
  // PATH cannot hold a colon, and Bash would expand the rest in BASH_ENV.
  const names = /[:$`\\]/.test(root) ? [] : SHIM_NAMES.filter((name) => programsOnPath(host, name).length > 0);
  if (names.length === 0) return {};
  for (const name of names) provide(`${root}/${name}/${name}`, shimText(name, currentInstallation(), paths.root));
  provide(`${root}/after-login.bash`, AFTER_LOGIN);
  for (const name of [".zshenv", ".zprofile", ".zlogin"]) provide(`${root}/bosn-zsh/${name}`, zshFile(name));
  const directories = names.map((name) => `${root}/${name}`);
  const { PATH = "", BASH_ENV = "", ZDOTDIR = "" } = host.env;
  return {
    PATH: [...directories, ...PATH.split(":").filter((directory) => !directories.includes(directory))].join(":"),
    BASH_ENV: `${root}/after-login.bash`,
    ...BASH_ENV.endsWith("/after-login.bash") ? {} : { [USERS_BASH_ENV]: BASH_ENV },
    ZDOTDIR: `${root}/bosn-zsh`,
    ...ZDOTDIR.endsWith("/bosn-zsh") ? {} : { [USERS_ZDOTDIR]: ZDOTDIR },
    [OWN_PATH]: directories.join(":"),
  };
}
