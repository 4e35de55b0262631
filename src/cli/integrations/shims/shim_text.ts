// The script that stands in for `docker` on PATH. It ends by becoming the real Docker, whatever has become of bosn.

import { shellWord } from "../../../base/text.ts";
import { OWN_NAME_MARK } from "../../../door/isolation/own_name_marks.ts";
import { ENGINE_VARIABLES, OUTER, SHIM_DEPTH } from "../../../engine/client_variables.ts";
import { homeDirectory, type Host } from "../../../base/platform/host.ts";
import { type Installation, selfCommand } from "../../../base/platform/self.ts";
import { COMPOSE_SWITCHES, NOUNS, READING_VERBS } from "../docker_arguments.ts";
import { markerOf } from "./lookup.ts";
import { READ_TICKET } from "./tickets.ts";

export const SHIM_NAMES = ["docker", "docker-compose"] as const;
export type ShimName = typeof SHIM_NAMES[number];

export function shimDirectory(host: Host): string {
  return host.env.BOSN_SHIM_DIR || `${homeDirectory(host)}/.bosn/shims`;
}

/** Sets `_bosn_real` to the first program of that name on PATH that is not bosn's. */
const FIND_REAL = `_bosn_find() {
  _bosn_rest=$PATH:
  while [ -n "$_bosn_rest" ]; do
    _bosn_real=\${_bosn_rest%%:*}; _bosn_real=\${_bosn_real:-.}/$1; _bosn_rest=\${_bosn_rest#*:}
    [ -f "$_bosn_real" ] && [ -x "$_bosn_real" ] && ! [ "$_bosn_real" -ef "$0" ] || continue
    [ "$_bosn_real" -ef "$_bosn_program" ] && continue
    _bosn_line=
    { read -r _bosn_line; case $_bosn_line in '#!'*) read -r _bosn_line ;; esac; } 2>/dev/null <"$_bosn_real"
    case $_bosn_line in *${shellWord(markerOf(""))}*) ;; *) return ;; esac
  done
  return 1
}`;

/** Sets `_bosn_verb`, `_bosn_flags` and the `_bosn_kind` of ticket, as `readDockerCall` does. */
const READ_CALL = `_bosn_read() {
  _bosn_kind=docker _bosn_flags= _bosn_verb=\${1-}
  case $_bosn_verb in
    ''|-*|build*|context|help|completion|login|logout) _bosn_kind=; return ;;
    compose)
      shift
      while :; do
        case \${1-} in
          ${COMPOSE_SWITCHES.join("|")}|-*=*|-[!-]?*) ;;
          -*) _bosn_flags=$_bosn_flags$1$_bosn_newline; shift; [ $# -gt 0 ] || break ;;
          *) break ;;
        esac
        _bosn_flags=$_bosn_flags$1$_bosn_newline; shift
      done
      _bosn_verb=\${1-} _bosn_kind=compose-\${1-} ;;
    volume) _bosn_verb=\${2-}; case $_bosn_verb in rm|remove) _bosn_kind= ;; esac ;;
    ${NOUNS.join("|")}) _bosn_verb=\${2-} ;;
  esac
  case $_bosn_verb in
    prune|*[!a-z]*|'') _bosn_kind= ;;
    build) [ "$1" = image ] && _bosn_kind= ;;
    rm|remove|down) for _bosn_word; do case $_bosn_word in --volumes*|-v*|-[!-]*v*) _bosn_kind= ;; esac; done ;;
  esac
}`;

/** What `directRoute` in cli/docker_route.ts does, for when bosn cannot even start. */
const GO_DIRECT = `_bosn_direct() {
  case \${DOCKER_HOST-} in */door-*.sock)
    export ${
  ENGINE_VARIABLES.map((name) =>
    `${name}="${name === "DOCKER_HOST" ? `\${${OUTER}${name}-}` : `\${${name}:-\${${OUTER}${name}-}}`}"`
  ).join(" ")
}
  esac
  _bosn_place=. _bosn_rest=$_bosn_flags _bosn_last=
  while [ -n "$_bosn_rest" ]; do
    _bosn_word=\${_bosn_rest%%"$_bosn_newline"*}; _bosn_rest=\${_bosn_rest#*"$_bosn_newline"}
    case $_bosn_last=$_bosn_word in
      --project-directory=*|*=--project-directory=*) _bosn_place=\${_bosn_word#--project-directory=}; break ;;
      -f=*/*|--file=*/*|*=--file=*/*)
        _bosn_word=\${_bosn_word#--file=}; [ "$_bosn_place" = . ] && _bosn_place=\${_bosn_word%/*} ;;
    esac
    _bosn_last=$_bosn_word
  done
  _bosn_place=$(CDPATH= cd -- "$_bosn_place" 2>/dev/null && pwd -P 2>/dev/null) || _bosn_place=
  while [ -n "$_bosn_place" ]; do
    if read -r _bosn_project 2>/dev/null <"$_bosn_state/own-names$_bosn_place/${OWN_NAME_MARK}"; then
      case $_bosn_verb in ${READING_VERBS.join("|")}|context|help|login|logout) ;; *)
        echo "bosn: [docker.unserved] bosn cannot start here, and plain Docker would act on another checkout's objects. Run \\\`bosn doctor\\\`." >&2
        exit 1
      esac
      [ -z "$_bosn_project" ] || export COMPOSE_PROJECT_NAME="$_bosn_project"
      break
    fi
    # A worktree that was moved is still known by git's directory for it.
    case $_bosn_place in */.git/worktrees/*) break ;; esac
    if [ -f "$_bosn_place/.git" ] && read -r _bosn_word _bosn_place <"$_bosn_place/.git"; then
      case $_bosn_place in /*/worktrees/*) continue ;; *) break ;; esac
    fi
    [ -e "$_bosn_place/.git" ] && break
    _bosn_place=\${_bosn_place%/*}
  done
  [ -f "$_bosn_program" ] && echo "bosn: it cannot start here, so this call goes straight to Docker." >&2
}`;

const RECURSION = "bosn: [docker.recursion] A docker on PATH keeps calling the bosn shim. Take one of them off PATH.";

/**
 * Returns the text of a shim. Without `stateRoot`, the script finds the state directory from its environment, as bosn
 * does.
 */
export function shimText(name: ShimName, installation: Installation, stateRoot?: string): string {
  const { compiled, executable, root } = installation;
  const bosn = selfCommand(installation, stateRoot ? ["--state-dir", stateRoot] : []).map(shellWord).join(" ");
  const usualState = "${BOSN_STATE_DIR:-${XDG_STATE_HOME:-${HOME-}/.local/state}/bosn}";
  return `#!/bin/sh
# ${markerOf(name)}
# Written by bosn. \`bosn shims remove\` or \`bosn disable\` removes it.
_bosn_state=${stateRoot ? shellWord(stateRoot) : usualState}
_bosn_program=${shellWord(compiled ? executable : `${root}/main.ts`)} _bosn_real= _bosn_skips=0 _bosn_newline='
'
${[READ_TICKET, FIND_REAL, READ_CALL, GO_DIRECT].join("\n")}
${name === "docker" ? "" : 'set -- compose "$@"'}
export ${SHIM_DEPTH}="x\${${SHIM_DEPTH}-}"
case $${SHIM_DEPTH} in
  x)
    _bosn_read "$@"
    if ! { [ -n "$_bosn_kind" ] && _bosn_ticket "$_bosn_kind"; }; then
      if { _bosn_answer=$(ulimit -c 0; ${bosn} :hook env $$ -- docker "$@" </dev/null); } 2>/dev/null; then eval "$_bosn_answer"; else _bosn_direct; fi
    fi ;;
  xxxx*) echo ${shellWord(RECURSION)} >&2; exit 1 ;;
esac
if [ -n "$_bosn_real" ]; then shift "$_bosn_skips"
elif [ ${name} = docker-compose ] && [ ! -f "$_bosn_program" ] && _bosn_find docker-compose; then shift
elif ! _bosn_find docker; then
  echo "bosn: There is no docker on PATH but this shim. Install Docker's CLI." >&2
  exit 127
fi
# \`-v "$(command -v docker)":...\` means the real program.
case $* in *"$0":*)
  for _bosn_word; do
    shift
    case $_bosn_word in *"$0":*) _bosn_word=\${_bosn_word%%"$0":*}$_bosn_real:\${_bosn_word#*"$0":} ;; esac
    set -- "$@" "$_bosn_word"
  done
esac
exec "$_bosn_real" "$@"
`;
}

/** Without this, an open bash goes on calling a shim's path after `bosn disable` has removed the shim. */
export const FORGET_REMOVED_SHIMS = '[ -z "${BASH_VERSION-}" ] || shopt -s checkhash';

/** The shell line that puts the shims first. */
export function pathLine(directory: string): string {
  return `export PATH=${shellWord(directory)}:"$PATH"`;
}
