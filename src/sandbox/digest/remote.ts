// Sources of ADD that are fetched rather than read from the context.

import { refusal } from "./refusal.ts";

const FULL_COMMIT = /^(?:[0-9a-f]{40}|[0-9a-f]{64})$/i;

export function remoteKind(source: string): "git" | "http" | undefined {
  if (/^https?:\/\//.test(source)) return source.split(/[?#]/, 1)[0]?.endsWith(".git") ? "git" : "http";
  return /^(?:(?:git|ssh):\/\/|[\w-]+@[\w.-]+:)/.test(source) ? "git" : undefined;
}

function namesCommit(source: string): boolean {
  const [address = "", fragment = ""] = source.split("#", 2);
  const query = new URLSearchParams(address.split("?", 2)[1]);
  const candidates = [fragment.split(":", 1)[0], query.get("ref"), query.get("commit"), query.get("checksum")];
  return candidates.some((candidate) => FULL_COMMIT.test(candidate ?? ""));
}

/** For a source whose variables cannot be known: whether it is remote anyway. Throws if no value could pin it. */
export function isRemoteAsWritten(word: string, checksum: string, where: string): boolean {
  const outline = word.replace(/\$\{[^${}]*\}/g, "$").replace(/["']/g, "");
  if (!remoteKind(outline)) return false;
  const mayNameCommit = outline.split(/[#?]/).slice(1).some((part) => part.includes("$"));
  if (!mayNameCommit) requirePinned(outline, checksum, where);
  return true;
}

/** Throws unless the source always gives the same bytes. The address is not repeated, as it may hold a password. */
export function requirePinned(source: string, checksum: string, where: string): void {
  if (remoteKind(source) === "git") {
    if (namesCommit(source) || FULL_COMMIT.test(checksum)) return;
    throw refusal(
      "dockerfile.unpinned",
      where,
      "ADD of a git repository without a full commit can change while the digest stays the same",
      "End the address with #<the commit's 40 hex digits>; `git ls-remote` shows them. Or set `allow_unpinned = true`.",
    );
  }
  if (checksum !== "") return;
  throw refusal(
    "dockerfile.unpinned",
    where,
    "ADD of a URL without --checksum can change while the digest stays the same",
    "Write ADD --checksum=sha256:<the file's SHA-256>, download the file in a RUN step, or set `allow_unpinned = true`.",
  );
}
