// Each script is fixed text that asks bosn at every Tab. A reply is `files`, or `words` and one candidate a line.
// Task names are anyone's text, so no script evaluates a reply, as `compgen -W` would.
import { printable } from "../../base/text.ts";
import type { Candidate } from "./candidates.ts";
import type { Quote, TypedLine } from "./typed_line.ts";

export interface Shell {
  readonly script: string;
  /** `replaced` is the end of the line that bash will overwrite, which stops short at a colon or a quote. */
  format(candidate: Candidate, typed: TypedLine, replaced: string): string;
}

const BASH = `_bosn() {
  local kind= reply
  COMPREPLY=()
  {
    IFS= read -r kind
    while IFS= read -r reply; do COMPREPLY+=("$reply"); done
  } < <(command bosn :completions bash --reply -- "\${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
  [ "$kind" = files ] || compopt +o default 2>/dev/null
  return 0
}
complete -o default -F _bosn bosn`;

const ZSH = `#compdef bosn
_bosn() {
  local -a reply
  reply=("\${(@f)$(command bosn :completions zsh --reply -- "\${words[1,CURRENT]}" 2>/dev/null)}")
  if [[ $reply[1] == files ]]; then
    compset -P 1 '--*='
    _files
  else
    shift reply
    _describe bosn reply
  fi
}
if [[ $funcstack[1] == _bosn ]]; then _bosn "$@"; else compdef _bosn bosn; fi`;

const FISH = `function __bosn_has_words
    set -g __bosn_reply (command bosn :completions fish --reply -- (commandline -cp | string collect) 2>/dev/null)
    test "$__bosn_reply[1]" = words
end
complete -c bosn -e
complete -c bosn -n __bosn_has_words -f -a '(string join -- \\n $__bosn_reply[2..-1])'`;

const LONGEST_NOTE = 90;

function oneLine(note: string): string {
  return printable(note.trim().replace(/\s+/g, " ")).slice(0, LONGEST_NOTE).toWellFormed();
}

/** Bash inserts a reply as it is, so it must be quoted to suit what has been typed. */
function quotedForBash(text: string, quote: Quote): string {
  if (quote === "'") return text.replaceAll("'", `'\\''`);
  if (quote === '"') return text.replace(/["$`\\]/g, "\\$&").replaceAll("!", '"\\!"');
  return text.replace(/[^\w@%+=:,./\P{ASCII}-]/gu, "\\$&");
}

export const SHELLS: ReadonlyMap<string, Shell> = new Map<string, Shell>([
  ["bash", {
    script: BASH,
    format: ({ word }, { current, quote, dangling }, replaced) =>
      (dangling ? replaced.slice(0, -1) : replaced) + quotedForBash(word.slice(current.length), quote),
  }],
  ["zsh", {
    script: ZSH,
    format: ({ word, note }) =>
      word.replace(/[\\:]/g, "\\$&") + (note ? `:${oneLine(note).replaceAll("\\", "\\\\")}` : ""),
  }],
  ["fish", { script: FISH, format: ({ word, note }) => note ? `${word}\t${oneLine(note)}` : word }],
]);
