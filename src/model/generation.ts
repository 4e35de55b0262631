// Labels and rows have one text, `generation`, whose meaning depends on the resource. This file gives it a type.
import { type Resource, UNLABELLED } from "./resource.ts";
import { traitsOf } from "./traits.ts";

export type Generation =
  /** The digest of what a stack's object was made from. */
  | { readonly is: "digest"; readonly digest: string }
  /** What a client's object has in its labels and no earlier object of that name had. */
  | { readonly is: "nonce"; readonly nonce: string }
  /** When the engine made an adopted volume. */
  | { readonly is: "creation-time"; readonly createdAt: string }
  /** The project or the object that a marker keeps as data. */
  | { readonly is: "subject"; readonly subject: string }
  | { readonly is: "none" };

export function typedGeneration(resource: Pick<Resource, "generation" | "proof" | "purpose">): Generation {
  const { generation: text, proof } = resource;
  if (proof === "created") return { is: "creation-time", createdAt: text };
  if (traitsOf(resource).standsForData) return { is: "subject", subject: text };
  if (proof === "nonce") return { is: "nonce", nonce: text };
  const hasNone = text === UNLABELLED || traitsOf(resource).expiry === "as-pull";
  return hasNone ? { is: "none" } : { is: "digest", digest: text };
}

/** The subject that a marker keeps as data. Undefined for any other resource. */
export function subjectKeptBy(resource: Parameters<typeof typedGeneration>[0]): string | undefined {
  const generation = typedGeneration(resource);
  return generation.is === "subject" ? generation.subject : undefined;
}
