// The use cases that list, follow and cancel builds.
import { unlessAborted } from "../../base/abort.ts";
import { BosnError } from "../../base/errors.ts";
import type { Results } from "../protocol/replies.ts";
import type { RequestOf } from "../protocol/requests.ts";
import type { Needs, Sender } from "./app.ts";

export async function attach(
  { jobs }: Needs<"jobs">,
  request: RequestOf<"attach">,
  sender: Sender,
): Promise<Results["attach"]> {
  const job = jobs.find(request.job);
  await unlessAborted(job.follow((event) => sender.show(event)), sender.gone);
  return job.summary();
}

export async function cancel({ jobs }: Needs<"jobs">, request: RequestOf<"cancel">): Promise<Results["cancel"]> {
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

export function listJobs({ jobs }: Needs<"jobs">): Results["jobs"] {
  return jobs.all().map((job) => job.summary());
}
