import { unlessAborted } from "../base/abort.ts";
import { BosnError } from "../base/errors.ts";
import type { Daemon } from "../daemon/daemon.ts";
import type { Session } from "../daemon/session.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";

export async function attach(
  { jobs }: Daemon,
  session: Session,
  request: RequestOf<"attach">,
): Promise<Results["attach"]> {
  const job = jobs.find(request.job);
  await unlessAborted(job.follow((event) => session.showBuild(event)), session.gone);
  return job.summary();
}

export async function cancel({ jobs }: Daemon, request: RequestOf<"cancel">): Promise<Results["cancel"]> {
  const job = jobs.find(request.job);
  if (job.endedAt !== undefined) {
    throw new BosnError("job.finished", `Job ${job.id} has already ended: ${job.state}.`, "Nothing needs cancelling.");
  }
  await jobs.cancel(
    job,
    new BosnError("build.cancelled", `Job ${job.id} was cancelled.`, "Run the command again to start a new build."),
  );
  return job.summary();
}
