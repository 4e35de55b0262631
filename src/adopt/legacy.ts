// The tools that made volumes before bosn did. Only their labels qualify a volume, never its name.
import { BosnError } from "../base/errors.ts";
import type { Listing } from "../engine/objects.ts";
import { bosnLabelsOf, createdLabel, type Labels, labelsOf } from "../model/labels.ts";
import type { RelabelSpec } from "./journal.ts";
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
  readonly specs: readonly RelabelSpec[];
  readonly refused: readonly Refusal[];
  /** Containers and images, which cannot be relabelled. */
  readonly skippedImmutable: readonly string[];
}

export function planLegacy(family: Family, listing: Listing, registry: string, now: number): LegacyPlan {
  const isManaged = ({ labels }: { labels: Labels }): boolean => labels[`${family.prefix}managed`] === "true";
  const specs: RelabelSpec[] = [];
  const refused: Refusal[] = [];
  for (const { id: name, labels } of listing.volumes.filter(isManaged)) {
    const reason = refusalOf(family, labels);
    if (reason) {
      refused.push({ name, reason });
      continue;
    }
    const to = labelsOf({
      registry,
      name,
      kind: "volume",
      scope: "stack",
      generation: LEGACY_GENERATION,
      stack: (family.stackLabel && labels[family.prefix + family.stackLabel]) || family.stack,
      workspace: labels[family.prefix + family.workspaceLabel] ?? "",
      created: createdLabel(now),
    });
    specs.push({ volume: name, from: labels, to });
  }
  const immutable = [...listing.containers, ...listing.images].filter(isManaged);
  return { specs, refused, skippedImmutable: immutable.map(({ names, id }) => names[0] ?? id).sort() };
}

function refusalOf({ prefix, workspaceLabel, schema }: Family, labels: Labels): string | undefined {
  const owner = bosnLabelsOf(labels)?.registry;
  if (owner) return `It belongs to the bosn registry ${owner}.`;
  if (!labels[prefix + workspaceLabel]) return `It has no ${prefix}${workspaceLabel} label.`;
  const found = labels[`${prefix}schema`];
  if (schema && found !== undefined && found !== schema) return `Its ${prefix}schema is "${found}", not "${schema}".`;
}
