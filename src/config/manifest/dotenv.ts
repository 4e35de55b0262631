// Environment files and `${…}` in them, by Compose's rules.

type Lookup = (name: string) => string | undefined;

/** An error in an env file. The message names the line and never quotes it, since the line may hold a secret. */
export class DotenvError extends Error {}

const ESCAPES: Readonly<Record<string, string>> = {
  a: "\x07",
  b: "\b",
  f: "\f",
  v: "\v",
  n: "\n",
  r: "\r",
  t: "\t",
  $: "$$",
  '"': '"',
  "\\": "\\",
};

/** `$NAME`, `${NAME}`, `$$` and the forms with `-`, `+` and `?`, which may nest. */
export function interpolate(text: string, lookUp: Lookup): string {
  let result = "";
  const reference = /\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(:?)([-+?]|(?=\})))/g;
  for (let at = 0;; reference.lastIndex = at) {
    const match = reference.exec(text);
    if (text.slice(at, match?.index).includes("${")) {
      throw new DotenvError("a ${ is not followed by a name, and then }, -, + or ?");
    }
    if (!match) return result + text.slice(at);
    const [, dollar, bare, name = bare ?? "", colon, operator] = match;
    result += text.slice(at, match.index);
    const start = reference.lastIndex;
    const end = dollar || bare ? start : closingBrace(text, start);
    at = dollar || bare ? end : end + 1;
    const value = dollar ?? lookUp(name);
    const isSet = colon ? Boolean(value) : value !== undefined;
    if (operator === "?" && !isSet) throw new DotenvError(`the variable ${name} is required`);
    const usesWord = operator === "-" ? !isSet : operator === "+" && isSet;
    result += usesWord ? interpolate(text.slice(start, end), lookUp) : operator === "+" ? "" : value ?? "";
  }
}

function closingBrace(text: string, from: number): number {
  for (let at = from, depth = 0; at < text.length; at++) {
    if (text[at] === "{") depth++;
    else if (text[at] === "}" && depth-- === 0) return at;
  }
  throw new DotenvError("a ${ is not closed");
}

/** A name without a value takes that of `outer`, which also wins over earlier lines in `${…}`. */
export function parseDotenv(content: string, outer: Lookup): Map<string, string> {
  const text = content.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n");
  const variables = new Map<string, string>();
  const lookUp: Lookup = (name) => outer(name) ?? variables.get(name);
  const entry =
    /(?:export[ \t]+)?([\p{L}\p{N}_.\[\]-]+)[ \t]*(?:[=:][ \t]*(?:'((?:\\'|[^'])*)'|"((?:\\[^]|[^"\\])*)"|(?!["'])([^\n]*))|(?=\n|$))/uy;
  const blank = /\s*(#[^\n]*)?/y;
  for (let at = 0; at < text.length;) {
    blank.lastIndex = entry.lastIndex = at;
    const skipped = blank.exec(text)?.[0].length ?? 0;
    if (skipped > 0) {
      at += skipped;
      continue;
    }
    const [whole, name = "", single, double, plain] = entry.exec(text) ?? [];
    if (whole === undefined) {
      throw new DotenvError(`line ${text.slice(0, at).split("\n").length} is not NAME=VALUE, or has a quote left open`);
    }
    const template = double?.replace(/\\(?:0([0-3][0-7]{2})|([^]))/g, (pair, octal, letter) =>
      octal ? String.fromCharCode(parseInt(octal, 8)) : ESCAPES[letter] ?? pair) ??
      plain?.split(" #")[0]?.trimEnd();
    const value = single?.replaceAll("\\'", "'") ??
      (template === undefined ? outer(name) : interpolate(template, lookUp));
    if (value !== undefined) {
      variables.set(name, value);
    }
    at += whole.length;
  }
  return variables;
}
