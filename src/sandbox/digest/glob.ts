// The syntax of Go's filepath.Match, which sources use, and the `**` that ignore patterns add to it.

export type Token =
  /** One character inside the ranges, or outside them if negated. */
  | { readonly kind: "one"; readonly ranges: readonly Range[]; readonly negated: boolean }
  /** Any run of characters without a slash. */
  | { readonly kind: "name" }
  /** Any run of characters. */
  | { readonly kind: "anything" }
  /** Makes the two tokens after it optional, as a pair. */
  | { readonly kind: "optional" };

type Range = readonly [low: number, high: number];

function literal(char: string, negated: boolean = false): Token {
  const point = char.codePointAt(0) ?? 0;
  return { kind: "one", ranges: [[point, point]], negated };
}

const DIRECTORIES: readonly Token[] = [{ kind: "optional" }, { kind: "anything" }, literal("/")];

/** Consumes a class from the end of `rest`, which holds the pattern reversed, after its opening bracket. */
function takeClass(rest: string[]): Token | undefined {
  const takeBound = (): number | undefined => {
    const char = rest.pop();
    if (char === "-" || char === "]") return undefined;
    return (char === "\\" ? rest.pop() : char)?.codePointAt(0);
  };
  const skip = (char: string): boolean => rest.at(-1) === char && rest.pop() === char;
  const negated = skip("^");
  const ranges: Range[] = [];
  do {
    const low = takeBound();
    const high = skip("-") ? takeBound() : low;
    if (low === undefined || high === undefined) return undefined;
    ranges.push([low, high]);
  } while (!skip("]"));
  return { kind: "one", ranges, negated };
}

/** Parses a pattern into tokens. Undefined if the pattern is malformed. Without `deep`, `**` is only two stars. */
export function parseGlob(pattern: string, deep: boolean): Token[] | undefined {
  // Docker reads `**` before plain text as "ends with", and anywhere else as whole directories.
  const isSuffix = /^\*\*[^/*?[\]\\][^*?[\]\\]*$/.test(pattern);
  const rest = [...pattern].reverse();
  const tokens: Token[] = [];
  for (let char = rest.pop(); char !== undefined; char = rest.pop()) {
    if (char === "*" && deep && rest.at(-1) === "*") {
      rest.pop();
      if (rest.at(-1) === "/") rest.pop();
      if (rest.length === 0 || isSuffix) tokens.push({ kind: "anything" });
      else tokens.push(...DIRECTORIES);
    } else if (char === "*") tokens.push({ kind: "name" });
    else if (char === "?") tokens.push(literal("/", true));
    else if (char === "[") {
      const token = takeClass(rest);
      if (!token) return undefined;
      tokens.push(token);
    } else {
      const plain = char === "\\" ? rest.pop() : char;
      if (plain === undefined) return undefined;
      tokens.push(literal(plain));
    }
  }
  return tokens;
}

export function hasWildcard(pattern: string): boolean {
  return /[*?[]/.test(pattern.replace(/\\./gs, ""));
}

/** The segments of a path without `.` and `..`. One that climbs above the start keeps its leading `..`. */
export function cleanSegments(path: string): string[] {
  const segments: string[] = [];
  for (const segment of path.split("/")) {
    if (segment === "" || segment === ".") continue;
    if (segment !== "..") segments.push(segment);
    else if (segments.length > 0 && segments.at(-1) !== "..") segments.pop();
    else if (!path.startsWith("/")) segments.push(segment);
  }
  return segments;
}
