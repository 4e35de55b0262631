// The label by which a container tells the router which of the Compose file's ports lead to it. Since the engine
// keeps the label, the router needs neither the daemon nor the registry.
import * as v from "valibot";
import { type Labels, ROUTES_LABEL } from "../../model/labels.ts";
import { PLACE } from "./places.ts";

const ROUTE = v.object({
  /** The host address in the Compose file. Empty for every address. */
  address: v.string(),
  /** The host port in the Compose file, which the router holds. */
  port: v.number(),
  /** The loopback port on which the engine publishes the service. */
  privatePort: v.number(),
  containerPort: v.number(),
});
export type Route = Readonly<v.InferOutput<typeof ROUTE>>;

const ROUTES = v.object({ place: PLACE, routes: v.array(ROUTE) });
export type Routes = Readonly<v.InferOutput<typeof ROUTES>>;

export const PRIVATE_ADDRESS = "127.0.0.1";

export function routesIn(labels: Labels): Routes | undefined {
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), ROUTES), labels[ROUTES_LABEL]);
  return parsed.success ? parsed.output : undefined;
}
