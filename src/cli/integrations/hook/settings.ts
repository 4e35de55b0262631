// Our entries in Claude Code's settings. Everything else passes through untouched, and in its order.
import * as v from "valibot";

type Table = Record<string, unknown>;

/** None of these events can block a tool or decide a permission. Times are in seconds. */
const EVENTS: Readonly<Record<string, Table>> = {
  SessionStart: { timeout: 60 },
  SubagentStart: { timeout: 10 },
  // A timeout here would lengthen the time that every SessionEnd hook may hold up the exit.
  SessionEnd: {},
};

/** Status 2 means "block" to Claude Code, and a shell or a usage error can give it too. */
export const COMMAND_ENDING = " :hook || true";

const table = v.custom<Table>((value) => typeof value === "object" && value !== null && !Array.isArray(value));
const hookLists = v.pipe(
  table,
  v.check((hooks) => Object.keys(EVENTS).every((event) => Array.isArray(hooks[event] ?? []))),
);

export type Settings = Table & { readonly hooks?: Table };

export function isSettings(value: unknown): value is Settings {
  return v.is(table, value) && v.is(v.optional(hookLists), value.hooks);
}

function isOurs(handler: unknown): boolean {
  if (!v.is(v.object({ command: v.string() }), handler)) return false;
  return handler.command.endsWith(COMMAND_ENDING) || /^bosn :?hook$/.test(handler.command);
}

function handlersOf(group: unknown): unknown[] {
  return v.is(v.object({ hooks: v.array(v.unknown()) }), group) ? group.hooks : [];
}

function groupsOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function holdsOurs(groups: unknown): boolean {
  return groupsOf(groups).flatMap(handlersOf).some(isOurs);
}

function withoutOurs(groups: unknown): unknown[] {
  return groupsOf(groups).flatMap((group) => {
    if (!v.is(table, group) || !holdsOurs([group])) return [group];
    const hooks = handlersOf(group).filter((handler) => !isOurs(handler));
    return hooks.length > 0 ? [{ ...group, hooks }] : [];
  });
}

export function withHook(settings: Settings, command: string): Settings {
  const hooks = { ...settings.hooks };
  for (const [event, options] of Object.entries(EVENTS)) {
    const ours = groupsOf(hooks[event]).flatMap(handlersOf).filter(isOurs);
    if (ours.length === 1 && v.is(v.object({ command: v.literal(command) }), ours[0])) continue;
    hooks[event] = [...withoutOurs(hooks[event]), { hooks: [{ type: "command", command, ...options }] }];
  }
  return { ...settings, hooks };
}

/** A list or table goes only if taking our entries out emptied it. */
export function withoutHook(settings: Settings): Settings {
  const { hooks = {}, ...others } = settings;
  if (!Object.values(hooks).some(holdsOurs)) return settings;
  const kept = Object.entries(hooks).flatMap(([event, groups]): [string, unknown][] => {
    if (!holdsOurs(groups)) return [[event, groups]];
    const left = withoutOurs(groups);
    return left.length > 0 ? [[event, left]] : [];
  });
  return kept.length > 0 ? { ...settings, hooks: Object.fromEntries(kept) } : others;
}
