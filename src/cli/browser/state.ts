// Where the user is in `scan -i`, what they have marked, and what each key does to that.

export interface Row {
  readonly title: string;
  readonly note: string;
  readonly bytes: number;
  /** The word by which `clean` takes the row. A file or folder in a volume has none. */
  readonly handle?: string;
  /** An image's further tags, which `clean` needs too. */
  readonly otherHandles?: readonly string[];
  /** The name by which `why` knows the row. */
  readonly name?: string;
  /** What opening the row shows: these rows, or a folder that must be read first. */
  readonly inside?: readonly Row[] | Folder;
}

export interface Folder {
  readonly volume: string;
  readonly path: readonly string[];
}

export interface Level {
  /** The row that was opened. The top level has none. */
  readonly parent?: Row;
  readonly rows: readonly Row[];
  readonly cursor: number;
}

export interface BrowserState {
  /** The levels above the current one, the top first. */
  readonly above: readonly Level[];
  readonly level: Level;
  /** By handle. */
  readonly marked: ReadonlyMap<string, Row>;
  /** Shown below the rows until the next key. */
  readonly message: readonly string[];
}

export type Effect =
  | { readonly type: "read-folder"; readonly row: Row; readonly folder: Folder }
  | { readonly type: "explain"; readonly row: Row }
  | { readonly type: "leave" }
  | { readonly type: "abort" };

export function initialState(rows: readonly Row[]): BrowserState {
  return { above: [], level: { rows, cursor: 0 }, marked: new Map(), message: [] };
}

export function opened(state: BrowserState, parent: Row, rows: readonly Row[]): BrowserState {
  const sorted = rows.toSorted((a, b) => b.bytes - a.bytes);
  return { ...state, message: [], above: [...state.above, state.level], level: { parent, rows: sorted, cursor: 0 } };
}

/** The marked row that the current level is inside of. */
export function markedParent({ above, level, marked }: BrowserState): Row | undefined {
  return [...above, level].map(({ parent }) => parent).find((row) => row?.handle && marked.has(row.handle));
}

function toggled(state: BrowserState, row: Row): BrowserState {
  const parent = markedParent(state);
  if (parent) return { ...state, message: [`All of ${parent.title} is marked. Unmark that first.`] };
  if (row.handle === undefined) return { ...state, message: ["Only a whole volume can be removed."] };
  const marked = new Map(state.marked);
  if (marked.delete(row.handle)) return { ...state, marked };
  for (const { handle } of Array.isArray(row.inside) ? row.inside : []) marked.delete(handle);
  return { ...state, marked: marked.set(row.handle, row) };
}

/** `key` is a name as Node's readline gives it. `page` is how many rows the screen shows. */
export function press(before: BrowserState, key: string, page: number): { state: BrowserState; effect?: Effect } {
  const state = { ...before, message: [] };
  const { level, level: { rows, cursor }, above } = state;
  const row = rows[cursor];
  const moveTo = (index: number): { state: BrowserState } => (
    { state: { ...state, level: { ...level, cursor: Math.max(0, Math.min(rows.length - 1, index)) } } }
  );
  switch (key) {
    case "up":
    case "k":
      return moveTo(cursor - 1);
    case "down":
    case "j":
      return moveTo(cursor + 1);
    case "pageup":
      return moveTo(cursor - page);
    case "pagedown":
      return moveTo(cursor + page);
    case "home":
      return moveTo(0);
    case "end":
      return moveTo(Infinity);
    case "left":
    case "h":
    case "backspace":
      return { state: { ...state, level: above.at(-1) ?? level, above: above.slice(0, -1) } };
    case "right":
    case "l":
    case "return":
    case "enter":
      if (!row?.inside) return { state };
      return "volume" in row.inside
        ? { state, effect: { type: "read-folder", row, folder: row.inside } }
        : { state: opened(state, row, row.inside) };
    case "space":
    case "d":
      return { state: row ? toggled(state, row) : state };
    case "w":
      return { state, effect: row && { type: "explain", row } };
    case "q":
      return { state, effect: { type: "leave" } };
    case "ctrl-c":
    case "ctrl-d":
      return { state, effect: { type: "abort" } };
    default:
      return { state };
  }
}
