// Says which checkout is in the way, or shares what a container is about to use.
import { decode } from "../../base/text.ts";
import { checkoutRootOf, checkoutsUsing, composeSettings, HOW_TO_ISOLATE } from "../../compose/checkouts.ts";
import { readPublishedPorts } from "../../engine/addresses.ts";
import type { Container } from "../../engine/objects.ts";
import { familiarName } from "../../engine/pull/reference.ts";
import { bosnLabelsOf, COMPOSE_DIRECTORY, COMPOSE_PROJECT, type Labels, ROUTES_LABEL } from "../../model/labels.ts";
import { isMadeUp, opaqueWorkspaceId } from "../../model/names.ts";
import { type Resource, resourceKey } from "../../model/resource.ts";
import type { Answer } from "../exchange.ts";
import { type JsonObject, parseObject, textAt, textsAt } from "../json_body.ts";
import { describePortHolder, takenPortIn } from "../../compose/ports/port_holder.ts";
import type { DoorRequest } from "../request.ts";
import { mayHold } from "../router/listeners.ts";
import { routesIn } from "../../compose/ports/routes_label.ts";
import { withBody } from "./names.ts";

/:(\d+)(?:\/\w+)?(?: failed|: bind|: address| ->)/;

const PRIVILEGED_ADVICE =
  'Use a port above 1023, or set ports = "moved" under [compose] in bosn.toml and ask `bosn port`.';

export function withAdvice(answer: Answer, advice: string): Answer {
  return withBody(answer, { message: `${textAt(parseObject(decode(answer.body)) ?? {}, "message")}\nbosn: ${advice}` });
}

/** Compose and Docker print these, so they reach the user under `wrap` and the hook too. */
export function withWarnings(answer: Answer, warnings: readonly string[]): Answer {
  const body: JsonObject | undefined = answer.status < 300 && warnings.length > 0
    ? parseObject(decode(answer.body))
    : undefined;
  // On a terminal, Compose shows only a service's last warning.
  return body
    ? withBody(answer, { ...body, Warnings: [...textsAt(body, "Warnings"), `bosn: ${warnings.join("; ")}`] })
    : answer;
}

function adviceOn({ store, worktree, caller, policy }: DoorRequest, what: string, holder: Labels): string | undefined {
  const labelled = bosnLabelsOf(holder)?.workspace;
  const directory = holder[COMPOSE_DIRECTORY] ??
    store.registry.workspaces.all().find(({ id, directory }) =>
      labelled === directory || labelled === opaqueWorkspaceId(id)
    )?.directory;
  const there = directory && checkoutRootOf(directory);
  const here = worktree?.root ?? checkoutRootOf(caller.workspace.directory);
  if (!there || there === here) return undefined;
  const isolation = composeSettings(here, policy).isolation;
  const next = isolation === "off"
    ? `${worktree ? "" : "Run `docker compose down` there. "}${HOW_TO_ISOLATE}`
    : ROUTES_LABEL in holder
    ? "Only the Compose projects of isolated checkouts can share a port, so run `docker compose stop` there."
    : "Until its container is made again through bosn, the port leads there from every checkout. Run `bosn up` or `bosn docker compose up -d --force-recreate` there, and then try again.";
  return `${what} is held by the checkout ${there}. ${next}`;
}

/** For the answer to a create or a start. */
export async function explainClash(request: DoorRequest, answer: Answer, name: string = ""): Promise<Answer> {
  if (answer.status < 400) return answer;
  const { api, objects } = request.store.engine;
  const text = decode(answer.body);
  const port = takenPortIn(text);
  const published = port ? await readPublishedPorts(api) : [];
  const holder = port
    ? published.find((one) => one.port === port) ??
      published.find(({ labels }) => routesIn(labels)?.routes.some((route) => route.port === port))
    : name && /already in use/.test(text) && await objects.container(name);
  if (port && holder && request.worktree && !mayHold({ address: "", port })) {
    return withAdvice(
      answer,
      `port ${port} is privileged, so bosn cannot share it between checkouts. ${PRIVILEGED_ADVICE}`,
    );
  }
  const advice = holder && adviceOn(request, port ? `port ${port}` : `the name ${name}`, holder.labels);
  if (advice) return withAdvice(answer, advice);
  return port ? withAdvice(answer, `port ${port} is held by ${await describePortHolder(api, port)}.`) : answer;
}

/** The named volumes and the built image of a new Compose container that another checkout uses too. */
export function sharingWarnings(
  { store: { registry }, policy }: DoorRequest,
  container: Container,
  image: string,
): string[] {
  const { [COMPOSE_PROJECT]: project, [COMPOSE_DIRECTORY]: directory } = container.labels;
  if (!project || !directory) return [];
  const here = checkoutRootOf(directory);
  const shared = (what: string, rows: readonly Resource[]): string[] => {
    const others = checkoutsUsing(registry, rows).filter((root) => root !== here);
    return others.length > 0 ? [`${what} is shared with ${others.join(" and ")}`] : [];
  };
  const tag = familiarName(image);
  const volumes = container.volumes.flatMap((name) => registry.resources.get(resourceKey("volume", name)) ?? [])
    .filter((row) => row.purpose === "data" && row.project && !isMadeUp(row.name, project));
  const images = isMadeUp(tag, project) ? [] : registry.resources.withPurpose("image");
  const warnings = [
    ...volumes.flatMap((row) => shared(`the volume ${row.name}`, [row])),
    ...shared(`the image tag ${tag}`, images.filter(({ name, tags }) => name === tag || tags.includes(tag))),
  ];
  // Under `always`, only what the user has declared so is shared.
  if (warnings.length === 0 || composeSettings(directory, policy, registry).isolation === "always") return [];
  return [`${warnings.join(", and ")}. ${HOW_TO_ISOLATE}`];
}
