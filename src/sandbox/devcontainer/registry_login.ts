// Answers a registry's demand for a login, in the ways that Docker's CLI and the reference CLI do.
import * as v from "valibot";
import { encode } from "../../base/text.ts";
import type { Credentials } from "../../engine/pull/credentials.ts";
import { isLoopback } from "./feature_source.ts";

export type Send = (url: string | URL, init?: RequestInit) => Promise<Response>;

const TOKEN = v.object({ token: v.nullish(v.string()), access_token: v.nullish(v.string()) });

/** The `Authorization` header that meets a `WWW-Authenticate` challenge. Undefined if none can be had. */
export async function authorizationFor(
  challenge: string,
  repository: string,
  login: Credentials | undefined,
  send: Send,
): Promise<string | undefined> {
  const { username, password = "", identitytoken, registrytoken } = login ?? {};
  const basic = username ? `Basic ${encode(`${username}:${password}`).toBase64()}` : undefined;
  const { realm = "", service = "" } = Object.fromEntries(
    challenge.matchAll(/(\w+)="([^"]*)"/g).map(([, name, value]) => [name, value]),
  );
  const url = URL.parse(realm);
  if (!/^bearer/i.test(challenge) || !url) return basic;
  if (registrytoken) return `Bearer ${registrytoken}`;
  if (login && url.protocol !== "https:" && !isLoopback(url.host)) return undefined;

  const wanted = { service, scope: `repository:${repository}:pull` };
  const ask = (): Promise<Response> => {
    if (identitytoken) {
      const form = { ...wanted, client_id: "bosn", grant_type: "refresh_token", refresh_token: identitytoken };
      // A redirect would carry the form, and the secret in it, to another server.
      return send(url, { method: "POST", body: new URLSearchParams(form), redirect: "manual" });
    }
    for (const [name, value] of Object.entries(wanted)) url.searchParams.set(name, value);
    return send(url, { headers: basic ? { authorization: basic } : {} });
  };
  const answer = await ask();
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), TOKEN), await answer.text());
  const token = answer.ok && parsed.success && (parsed.output.token || parsed.output.access_token);
  return token ? `Bearer ${token}` : undefined;
}
