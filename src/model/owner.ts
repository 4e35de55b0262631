/** Who uses a resource: one stack of a workspace, or the workspace's Docker clients. */
export interface Owner {
  /** The workspace's id. */
  readonly workspace: string;
  /** The stack's name, or a name made below. It is stored in the `stack` label. */
  readonly stack: string;
}

/** A scope that runs on a snapshot has an owner name of its own, so that it and the stack do not supersede each other. */
export function ownerNameOfScope(stack: string, scope: string): string {
  return `${stack}@${scope}`;
}

export function stackOf(ownerName: string): string {
  return ownerName.replace(/@sb-[0-9a-f]{12}$/, "");
}

/** No stack can have these names. Each `wrap --done` has its own. */
export function clientOwnerName(wrap?: string): string {
  return wrap === undefined ? "(door)" : `(door ${wrap})`;
}

export function isWrapOwner(ownerName: string): boolean {
  return ownerName.startsWith("(door ");
}

export function isClientOwner(ownerName: string): boolean {
  return ownerName.startsWith("(door");
}
