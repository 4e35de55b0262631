// The tools that made volumes before bosn did. Only their labels qualify a volume, never its name.
import { BosnError } from "../../base/errors.ts";
import type { Listing } from "../../engine/objects.ts";
import { bosnLabelsOf, createdLabel, type Labels } from "../../model/labels.ts";
import type { Adoptable } from "./take_volumes.ts";
import type { Refusal } from "./report.ts";

export interface Family {
  readonly name: string;
  readonly prefix: string;
  readonly workspaceLabel: string;
  readonly stackLabel?: string;
  readonly stack: string;
  /** The only value that its `schema` label may have. */
  readonly schema?: string;
}

export const FAMILIES: readonly Family[] = [
  {
    name: "clud",
    prefix: "com.clud.docker-build.",
    workspaceLabel: "project-root",
    stackLabel: "stack",
    stack: "clud-docker-build",
  },
  {
    name: "soldr",
    prefix: "io.soldr.perf-local.",
    workspaceLabel: "source-root",
    stack: "soldr-perf-local",
    schema: "2",
  },
  { name: "zccache", prefix: "io.zccache.perf-local.", workspaceLabel: "workspace", stack: "zccache-perf-local" },
];

/** No manifest ever produces this generation. */
export const LEGACY_GENERATION = "legacy:no-generation-source";

export function familyNamed(name: string): Family {
  const family = FAMILIES.find((one) => one.name === name);
  if (family) return family;
  throw new BosnError(
    "adopt.unknown_legacy_family",
    `There is no legacy family "${name}".`,
    `Use one of: ${FAMILIES.map((one) => one.name).join(", ")}.`,
  );
}

export interface LegacyPlan {
  readonly adoptable: readonly Adoptable[];
  readonly refused: readonly Refusal[];
  /** Containers and images, which are not adopted. */
  readonly skippedImmutable: readonly string[];
}

/** Sorts the objects that a legacy tool has labelled into those that can be adopted and those that cannot. */
export function planLegacy(family: Family, listing: Listing, registry: string, now: number): LegacyPlan {
  const isManaged = ({ labels }: { labels: Labels }): boolean => labels[`${family.prefix}managed`] === "true";
  const adoptable: Adoptable[] = [];
  const refused: Refusal[] = [];
  for (const volume of listing.volumes.filter(isManaged).sort((a, b) => a.id.localeCompare(b.id))) {
    const { id: name, labels } = volume;
    const workspace = labels[family.prefix + family.workspaceLabel];
    const reason = refusalOf(family, labels);
    if (reason || !workspace) {
      refused.push({ name, reason: reason ?? `It has no ${family.prefix}${family.workspaceLabel} label.` });
      continue;
    }
    const metadata = {
      registry,
      name,
      kind: "volume",
      scope: "stack",
      generation: LEGACY_GENERATION,
      stack: (family.stackLabel && labels[family.prefix + family.stackLabel]) || family.stack,
      workspace,
      created: createdLabel(now),
    };
    adoptable.push({ volume, metadata, source: family.name });
  }
  const immutable = [...listing.containers, ...listing.images].filter(isManaged);
  return { adoptable, refused, skippedImmutable: immutable.map(({ names, id }) => names[0] ?? id).sort() };
}

function refusalOf({ prefix, schema }: Family, labels: Labels): string | undefined {
  const owner = bosnLabelsOf(labels)?.registry;
  if (owner) return `It belongs to the bosn registry ${owner}.`;

  const found = labels[`${prefix}schema`];
  if (schema && found !== undefined && found !== schema) return `Its ${prefix}schema is "${found}", not "${schema}".`;
}
