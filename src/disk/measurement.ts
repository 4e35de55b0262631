import * as v from "valibot";
import type { MetaKey } from "../registry/registry.ts";
import type { Measurement } from "./types.ts";

const diskSpace = v.object({ freeBytes: v.number(), totalBytes: v.number() });

export const MEASUREMENT: MetaKey<Measurement> = {
  name: "measurement",
  schema: v.object({
    at: v.number(),
    space: v.optional(v.object({ engine: diskSpace, host: v.optional(diskSpace) })),
    cacheGroups: v.array(v.object({
      key: v.string(),
      name: v.string(),
      purpose: v.picklist(["spent", "attempt", "mount", "others"]),
      bytes: v.number(),
      lastUsedAt: v.number(),
      coolsBytes: v.optional(v.number()),
      builder: v.optional(v.object({ workspace: v.string(), stack: v.string(), requestId: v.number() })),
    })),
    ownCacheBytes: v.number(),
    unattributedCacheBytes: v.number(),
    otherBytes: v.record(v.string(), v.number()),
  }),
};
