// Finds the word that a user probably meant.
const LONGEST_TYPO = 64;

/** Edits, counting a swap of neighbours as one. */
function distance(a: string, b: string): number {
  const rows: number[][] = [];
  const at = (i: number, j: number): number => i < 0 || j < 0 ? Math.max(i, j) + 1 : rows[i]?.[j] ?? 0;
  for (let i = 0; i < a.length; i++) {
    const row: number[] = [];
    rows.push(row);
    for (let j = 0; j < b.length; j++) {
      const swapped = i > 0 && j > 0 && a[i] === b[j - 1] && a[i - 1] === b[j] ? at(i - 2, j - 2) + 1 : Infinity;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + (a[i] === b[j] ? 0 : 1), swapped));
    }
  }
  return at(a.length - 1, b.length - 1);
}

/** The choice that `typed` most likely meant, if any is close. */
export function nearest(typed: string, choices: Iterable<string>): string | undefined {
  if (typed.length > LONGEST_TYPO) return undefined;
  const word = typed.toLowerCase();
  const allowed = Math.max(1, Math.round(word.length / 3));
  const scored = [...choices].map((choice) => {
    const other = choice.toLowerCase();
    const abbreviates = Math.min(word.length, other.length) >= 3 && (other.startsWith(word) || word.startsWith(other));
    const agreeing = [...`${word}\0`].findIndex((letter, index) => letter !== other[index]);
    return { choice, agreeing, edits: Math.min(distance(word, other), abbreviates ? allowed : Infinity) };
  });
  // People seldom mistype the start of a word.
  const close = scored.filter(({ edits }) => edits <= allowed);
  return close.sort((a, b) => a.edits - b.edits || b.agreeing - a.agreeing)[0]?.choice;
}

/** The remedy for an unknown word: the nearest choice, else all of them. */
export function suggest(typed: string, choices: Iterable<string>): string {
  const all = [...choices];
  const close = nearest(typed, all);
  if (close !== undefined) return `Did you mean "${close}"?`;
  return all.length > 0 ? `Choose from: ${all.join(", ")}.` : "None is declared.";
}
