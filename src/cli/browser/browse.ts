// `bosn scan -i`: browse what the engine stores, mark rows, and hand the marks to `clean`.
import process from "node:process";
import { createInterface } from "node:readline/promises";
import { failureOf, ignoring } from "../../base/errors.ts";
import { homeDirectory } from "../../base/platform/host.ts";
import type { Reader } from "../../daemon/views/reader.ts";
import type { ScanObject, ScanView } from "../../daemon/views/scan.ts";
import { explain } from "../../daemon/views/why.ts";
import type { Call } from "../call.ts";
import { applyCleaning, planCleaning } from "../cleaning.ts";
import { askDaemon } from "../client.ts";
import { abridged, print, wrapped } from "../output.ts";
import { cleanLines } from "../screens/clean.ts";
import { describe, headline, titleOf } from "../screens/scan.ts";
import { whyScreen } from "../screens/why.ts";
import { pageSize, screenLines } from "./screen.ts";
import { type BrowserState, type Folder, initialState, opened, press, type Row } from "./state.ts";
import { Terminal } from "./terminal.ts";

const OBSTACLES_SHOWN = 3;
const ABORTED = 130;

function objectRow({ kind, name, label, aliases, bytes, running }: ScanObject): Row {
  return {
    title: [label, ...aliases].join(", "),
    otherHandles: aliases.map((alias) => `${kind}:${alias}`),
    note: running ? `${kind}, running` : kind,
    bytes: bytes ?? 0,
    handle: `${kind}:${name}`,
    name,
    inside: kind === "volume" ? { volume: name, path: [] } : undefined,
  };
}

function groupRows({ groups }: ScanView, home: string): Row[] {
  return groups.map((group) => {
    const { kind, handle, bytes, objects: [first] } = group;
    const row = { title: titleOf(group, groups, home), note: describe(group, Date.now()), bytes, handle };
    if (first && (kind === "volume" || kind === "image")) return { ...objectRow(first), note: row.note };
    // A container's handle means its whole group, so the container is not marked apart from its volumes.
    const inside = group.objects.map(objectRow).map((one) =>
      one.handle === handle ? { ...one, handle: undefined } : one
    );
    return { ...row, inside: first && inside };
  });
}

async function folderRows(call: Call, { volume, path }: Folder): Promise<Row[]> {
  const entries = await askDaemon(call, { verb: "volume-folders", caller: call.caller, volume, path: [...path] });
  return entries.map(({ name, isFolder, bytes }) => ({
    title: isFolder ? `${name}/` : name,
    note: "",
    bytes,
    inside: isFolder ? { volume, path: [...path, name] } : undefined,
  }));
}

/** What stands in the way of removing the row, and what bosn would do with it unasked. */
async function whyItStays(
  reader: Reader,
  view: ScanView,
  { handle, otherHandles = [], name }: Row,
  home: string,
): Promise<string[]> {
  if (handle === undefined && name === undefined) return ["A file stays for as long as its volume does."];
  const obstacles = (handle ? view.obstaclesTo([handle, ...otherHandles]) : []).map(({ name, reason }) =>
    `${name} stays: ${reason}.`
  );
  const known = name === undefined ? undefined : await explain(reader, name).catch(ignoring("object.unknown"));
  const unasked = name !== undefined && known?.state === "present"
    ? whyScreen(known, { name, now: Date.now(), home, undo: "" }).text.split("\n")
    : [];
  return [
    ...abridged(obstacles, OBSTACLES_SHOWN, "").flatMap((line) => wrapped(line)),
    ...unasked,
    ...obstacles.length === 0 && handle ? ["Nothing is using it. Mark it with the space bar to remove it."] : [],
  ];
}

/** Returns the handles that the user has marked, or undefined if they broke off. */
async function chooseRows(call: Call, reader: Reader, view: ScanView): Promise<string[] | undefined> {
  const home = homeDirectory(call.host);
  let state = initialState(groupRows(view, home));
  const show = (next: BrowserState): void => terminal.draw(screenLines(state = next, headline(view), terminal.size));
  using terminal = new Terminal(() => show(state));
  show(state);
  for await (const key of terminal.keys()) {
    const { state: next, effect } = press(state, key, pageSize(state, terminal.size));
    if (effect?.type === "abort") return undefined;
    if (effect?.type === "leave") {
      return [...next.marked].flatMap(([handle, { otherHandles = [] }]) => [handle, ...otherHandles]);
    }
    show(effect ? { ...next, message: [effect.type === "explain" ? "Looking…" : "Measuring…"] } : next);
    try {
      if (effect?.type === "read-folder") show(opened(next, effect.row, await folderRows(call, effect.folder)));
      if (effect?.type === "explain") show({ ...next, message: await whyItStays(reader, view, effect.row, home) });
    } catch (error) {
      show({ ...next, message: wrapped(failureOf(error).message) });
    }
  }
}

async function agrees(question: string): Promise<boolean> {
  const prompt = createInterface({ input: process.stdin, output: process.stdout });
  const closed = new Promise<string>((resolve) => prompt.once("close", () => resolve("")));
  const answer = await Promise.race([prompt.question(`${question} [y/N] `).catch(() => ""), closed]);
  prompt.close();
  return /^y(es)?$/i.test(answer.trim());
}

export async function browse(call: Call, reader: Reader, view: ScanView): Promise<number> {
  const names = await chooseRows(call, reader, view);
  if (names === undefined) return ABORTED;
  if (names.length === 0) return 0;
  const request = { orphans: false, names, noTrash: false };
  const plan = await planCleaning(call, request);
  print(cleanLines(call, plan, false, false).join("\n"));
  if (plan.removed.length === 0) return 0;
  if (await agrees("Remove it?")) print(cleanLines(call, await applyCleaning(call, request), true, false).join("\n"));
  else print("Nothing was removed.");
  return 0;
}
