import type { Token } from "./glob.ts";

const SLASH = 47;
/** Bounds the memory of remembered states, counted in positions and transitions. */
const MOST_REMEMBERED = 1_000_000;

/** The position in every pattern after some text has been read. */
export interface State {
  /** The indexes of the patterns that match the text, ascending. */
  readonly matching: readonly number[];
  /** The indexes of the patterns that a longer text might match, ascending. */
  readonly alive: readonly number[];
  readonly positions: readonly number[];
  readonly next: Map<number, State>;
}

/**
 * Matches many globs at once without backtracking. States are built as they are first met, after which a character
 * costs one lookup however many patterns there are.
 */
export class Automaton {
  /** All patterns end to end, each closed by null. */
  readonly #tokens: (Token | null)[] = [];
  readonly #patternAt: number[] = [];
  readonly #states = new Map<string, State>();
  #remembered = 0;
  readonly start: State;

  constructor(patterns: readonly (readonly Token[])[]) {
    const starts = patterns.map((tokens, index) => {
      const start = this.#tokens.length;
      for (const token of [...tokens, null]) {
        this.#tokens.push(token);
        this.#patternAt.push(index);
      }
      return start;
    });
    this.start = this.#stateOf(starts);
  }

  after(start: State, text: string): State {
    let state = start;
    for (let at = 0; at < text.length && state.positions.length > 0; at++) {
      const point = text.codePointAt(at) ?? 0;
      if (point > 0xffff) at++;
      state = state.next.get(point) ?? this.#step(state, point);
    }
    return state;
  }

  #step(from: State, point: number): State {
    const reached: number[] = [];
    for (const position of from.positions) {
      const token = this.#tokens[position];
      if (token?.kind === "anything" || (token?.kind === "name" && point !== SLASH)) reached.push(position);
      else if (token?.kind === "one") {
        const inside = token.ranges.some(([low, high]) => low <= point && point <= high);
        if (inside !== token.negated) reached.push(position + 1);
      }
    }
    if (++this.#remembered > MOST_REMEMBERED) this.#forget();
    const state = this.#stateOf(reached);
    from.next.set(point, state);
    return state;
  }

  #forget(): void {
    for (const state of [this.start, ...this.#states.values()]) state.next.clear();
    this.#states.clear();
    this.#remembered = 0;
  }

  #stateOf(reached: readonly number[]): State {
    const closure = new Set(reached);
    for (const position of closure) {
      const kind = this.#tokens[position]?.kind;
      if (kind !== undefined && kind !== "one") closure.add(position + 1);
      if (kind === "optional") closure.add(position + 3);
    }
    const positions = [...Uint32Array.from(closure).sort()];
    const key = positions.join();
    const known = this.#states.get(key);
    if (known) return known;
    const matching = new Set<number>();
    const alive = new Set<number>();
    for (const position of positions) (this.#tokens[position] ? alive : matching).add(this.#patternAt[position] ?? 0);
    const state = { positions, matching: [...matching], alive: [...alive], next: new Map<number, State>() };
    this.#states.set(key, state);
    // A state weighs about as much as 32 positions.
    this.#remembered += positions.length + 32;
    return state;
  }
}
