// The HTTP answer by which the door tells a Docker client that a call failed.
import { hasCode, messageOf } from "../base/errors.ts";
import { MalformedHttp } from "../engine/http.ts";
import { type Answer, failureText, jsonAnswer } from "./exchange.ts";

export function refusalOf(error: unknown): Answer {
  if (
    hasCode(
      error,
      "volume.half_removed",
      "compose.ambiguous",
      "compose.failed",
      "compose.shared",
      "port.unrouted",
      "manifest.invalid",
      "seed.failed",
      "seed.no_space",
      "trash.overflow",
      "volume.in_use",
      "disk.exhausted",
    )
  ) {
    return jsonAnswer(error.code === "disk.exhausted" ? 507 : 409, { message: failureText(error) });
  }
  return jsonAnswer(error instanceof MalformedHttp ? error.status : 502, { message: `bosn: ${messageOf(error)}` });
}
