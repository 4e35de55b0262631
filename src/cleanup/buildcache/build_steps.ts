import type { StepEvent } from "../../engine/build_event.ts";
import type { Build, Step } from "../../store/registry/build_cache.ts";

/** A step may be reported many times, and start again. It is kept from its first start to its last end. */
export function withStep(build: Build, { id, name, inputs, state, startedAt, endedAt, image }: StepEvent): Build {
  const known = build.steps.find((step) => step.id === id);
  const start = Math.min(known?.startedAt ?? Infinity, startedAt ?? endedAt ?? Infinity);
  // A cached step may come with no times at all.
  const fallback = state === "cached" ? build.steps.at(-1)?.startedAt : undefined;
  const firstStart = Number.isFinite(start) ? start : fallback;
  if (firstStart === undefined) return build;
  const step: Step = {
    id,
    name,
    inputs: inputs.length > 0 ? inputs : known?.inputs ?? [],
    // A step that was called cached still runs if its result turns out to be needed and gone.
    state: state === "done" || known?.state === "done" ? "done" : state === "cached" ? "cached" : "unfinished",
    image,
    startedAt: firstStart,
    endedAt: known?.state === "done" ? endedAt ?? known.endedAt : endedAt,
  };
  return { ...build, steps: [...build.steps.filter((other) => other !== known), step] };
}

/** Guesses the outcome of a build that was still running when the last daemon died. */
export function presumedOutcome({ steps }: Build): "built" | "failed" {
  return steps.some(({ name, state }) => name === "exporting to image" && state === "done") ? "built" : "failed";
}
