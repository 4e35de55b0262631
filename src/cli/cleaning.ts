// Plans and carries out a `clean`, for the verb itself and for `scan -i`.
import { systemClock } from "../base/clock.ts";
import { hasCode } from "../base/errors.ts";
import { isStillServed } from "../engine/image_transfer.ts";
import { Database } from "../store/registry/database.ts";
import { migrate } from "../store/registry/migrations.ts";
import { Registry } from "../store/registry/registry.ts";
import { engineLookups } from "../store/engine_lookups.ts";
import { ResourceStore, type StoreParts } from "../store/store.ts";
import { FILE_ARCHIVER } from "../store/trash/archiver.ts";
import { HelperAccess } from "../store/volumes/access.ts";
import { lookAtWorkspaces } from "../store/workspace_files.ts";
import { applyClean, type CleanReport, type CleanSource, planOnly } from "../cleanup/scan/clean.ts";
import type { CleanRequest } from "../cleanup/scan/clean_plan.ts";
import type { Call } from "./call.ts";
import { askDaemon } from "./client.ts";
import { Progress } from "./progress.ts";
import { openReader } from "./views.ts";

export function planCleaning(call: Call, request: CleanRequest): Promise<CleanReport> {
  return withSource(call, (source) => planOnly(source, request));
}

export function applyCleaning(call: Call, request: CleanRequest & { noTrash: boolean }): Promise<CleanReport> {
  return askDaemon(call, { verb: "clean", caller: call.caller, ...request, names: [...request.names] })
    .catch((error) => hasCode(error, "state.unwritable") ? withoutState(call, request) : Promise.reject(error));
}

async function withSource<T>(call: Call, work: (source: CleanSource) => Promise<T>): Promise<T> {
  using reader = await openReader(call);
  const { registry } = reader;
  using progress = new Progress("asking the engine");
  const engine = await reader.engine();
  return await work({
    registry,
    engine,
    isStillServed: (image) => isStillServed(engine.api, call.host, image),
    files: lookAtWorkspaces(),
    host: call.host,
    cwd: call.cwd,
    policy: reader.policy().values,
    progress: progress.update,
  });
}

/** The disk is too full for a daemon. What needs no entry in the trash can go without one. */
function withoutState(call: Call, request: CleanRequest & { noTrash: boolean }): Promise<CleanReport> {
  return withSource(call, async (source) => {
    using database = new Database(":memory:", false);
    migrate(database, 0);
    const parts: StoreParts = {
      paths: call.paths,
      volumes: (store) => new HelperAccess(store, call.host, () => Promise.resolve(false)),
      space: () => Promise.resolve(undefined),
      restartIfKilled: () => ({ [Symbol.dispose]() {} }),
      archiver: FILE_ARCHIVER,
      policy: () => source.policy,
      lookAtWorkspaces,
      lookups: (store) => engineLookups(store, call.host, () => Promise.resolve(false)),
    };
    const store = new ResourceStore(
      source.registry ?? new Registry(database, ""),
      source.engine,
      systemClock,
      () => Promise.resolve(),
      parts,
    );
    return await applyClean(store, source, request);
  });
}
