// Compose's `${NAME:-default}` notation, read as if no variable were set, so that no variable's value can be copied.

export interface Reading {
  /** Undefined if it depends on a variable that has no default. */
  readonly text: string | undefined;
  readonly variables: readonly string[];
}

/** `known` holds variables whose values are safe to copy. */
export function readTemplate(template: string, known: ReadonlyMap<string, string> = new Map()): Reading {
  const variables: string[] = [];
  let text = "";
  let complete = true;
  for (let at = 0; at < template.length;) {
    const [opening, bare, braced, operator = ""] = /^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(:?[-+?])?)/.exec(
      template.slice(at),
    ) ?? [];
    const name = bare ?? braced;
    if (opening === undefined || name === undefined) {
      text += template.charAt(at);
      at += template.startsWith("$$", at) ? 2 : 1;
      continue;
    }
    at += opening.length;
    const end = braced ? closingBrace(template, at) : at;
    const fallback = operator.endsWith("-") ? readTemplate(template.slice(at, end), known) : undefined;
    if (braced) at = end + 1;
    const value = operator.endsWith("+") ? "" : known.get(name) ?? fallback?.text;
    variables.push(name, ...fallback?.variables ?? []);
    complete &&= value !== undefined;
    text += value ?? "";
  }
  return { text: complete ? text : undefined, variables: [...new Set(variables)] };
}

/** With nothing set, `${A-b}` means what `${A:-b}` does, and Compose 2 does not split a volume at its colon. */
export function withoutColonOperators(text: string): string {
  return text.replace(/\$\$|(\$\{\w+):(?=[-+?])/g, (whole, opening: string | undefined) => opening ?? whole);
}

function closingBrace(template: string, from: number): number {
  let depth = 1;
  for (let at = from; at < template.length; at++) {
    if (template[at] === "{") depth++;
    if (template[at] === "}" && --depth === 0) return at;
  }
  return template.length;
}
