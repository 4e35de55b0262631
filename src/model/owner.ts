// Who uses a resource. Labels and rows store the user as a name, and only this file knows the form of those names.

/** What within a workspace uses a resource. */
export type Role =
  /** A stack's commands. A scope that runs on a snapshot counts apart, so that it and the stack do not supersede each other. */
  | { readonly kind: "stack"; readonly stack: string; readonly scope?: string }
  /** The workspace's Docker clients. */
  | { readonly kind: "clients" }
  /** The Docker clients under one `wrap --done`, whose uses end with it. */
  | { readonly kind: "wrap"; readonly id: string };

/** A role in a workspace, as it is stored. */
export interface Owner {
  /** The workspace's id. */
  readonly workspace: string;
  /** The role's name, from `nameOfRole`. Labels store it as `stack`. */
  readonly stack: string;
}

/** No stack's name has brackets or an `@`, so the three forms cannot be confused. */
export function nameOfRole(role: Role): string {
  if (role.kind === "stack") return role.scope === undefined ? role.stack : `${role.stack}@${role.scope}`;
  return role.kind === "wrap" ? `(door ${role.id})` : "(door)";
}

export function roleNamed(name: string): Role {
  if (name === "(door)") return { kind: "clients" };
  const id = /^\(door (.*)\)$/.exec(name)?.[1];
  if (id !== undefined) return { kind: "wrap", id };
  const [, stack = name, scope] = /^(.*)@(sb-[0-9a-f]{12})$/.exec(name) ?? [];
  return { kind: "stack", stack, scope };
}

export const CLIENTS: string = nameOfRole({ kind: "clients" });

/** The stored name without its scope, as labels and manifests have it. */
export function stackOf(name: string): string {
  const role = roleNamed(name);
  return role.kind === "stack" ? role.stack : name;
}
