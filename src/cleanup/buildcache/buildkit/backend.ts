import { systemClock } from "../../../base/clock.ts";
import { type CacheRecord, listCacheRecords } from "../../../engine/buildkit/cache_records.ts";
import type { ResourceStore } from "../../../store/store.ts";
import type { CacheBackend, CacheRecords } from "../backend.ts";
import { acceptParentUses, reconcile } from "./reconcile.ts";
import { buildIdOf, describesResult, isTransferStep } from "./step_text.ts";

const RELEASE_POLL_MS = 25;
const RELEASE_POLLS = 40;

export function buildKitBackend({ engine: { api }, registry, clock }: ResourceStore): CacheBackend {
  const list = async (): Promise<CacheRecords> => new Map((await listCacheRecords(api)).map((one) => [one.id, one]));
  return {
    async survey(ledger) {
      const records = await list();
      const hasImage = (key: string): boolean => registry.resources.get(key) !== undefined;
      return { records, ledger: reconcile(ledger, { records, hasImage, now: clock.now() }) };
    },
    // The engine lets go of a build's records a moment after it has answered.
    async afterBuild(buildId, { steps }) {
      const isUpload = (record: CacheRecord): boolean =>
        buildIdOf(record) === buildId || steps.some((step) => isTransferStep(step) && describesResult(step, record));
      for (let poll = 0; poll < RELEASE_POLLS; poll++) {
        if (!(await list()).values().some((record) => record.inUse && isUpload(record))) break;
        await systemClock.sleep(RELEASE_POLL_MS);
      }
    },
    async afterRemoval(removed) {
      const left = removed.some(({ parents }) => parents.length > 0) && await list();
      return (ledger) => left ? acceptParentUses(ledger, removed, left) : ledger;
    },
  };
}
