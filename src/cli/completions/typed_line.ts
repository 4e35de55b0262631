// Reads a command line that is still being typed. Nothing in it is expanded or run.

export type Quote = "" | "'" | '"';

export interface TypedLine {
  /** The finished words after the program's name, without their quoting. */
  readonly before: readonly string[];
  /** What there is so far of the word under the cursor. */
  readonly current: string;
  /** The quote that is still open. */
  readonly quote: Quote;
  /** The line ends in a backslash that has nothing to escape yet. */
  readonly dangling: boolean;
}

export function readTypedLine(line: string): TypedLine {
  const words: string[] = [];
  let word: string | undefined;
  let quote: Quote = "";
  let dangling = false;
  for (const character of line) {
    if (dangling) {
      const literal = quote === '"' && !'"$`\\'.includes(character) ? "\\" : "";
      if (character !== "\n") word = `${word ?? ""}${literal}${character}`;
      dangling = false;
    } else if (character === "\\" && quote !== "'") {
      dangling = true;
    } else if (character === quote) {
      quote = "";
    } else if (!quote && (character === "'" || character === '"')) {
      quote = character;
      word ??= "";
    } else if (!quote && " \t\n".includes(character)) {
      if (word !== undefined) words.push(word);
      word = undefined;
    } else {
      word = (word ?? "") + character;
    }
  }
  const program = words.findIndex((one) => !/^[A-Za-z_]\w*=/.test(one));
  return { before: words.slice(program + 1), current: word ?? "", quote, dangling };
}
