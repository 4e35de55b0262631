// What `docker compose config --no-interpolate` prints. It leaves short forms as they were written.
import * as v from "valibot";

const scalar = v.pipe(v.union([v.string(), v.number(), v.boolean()]), v.transform(String));
const optional = v.nullish(scalar);

function listOf<T>(item: v.GenericSchema<unknown, T>): v.GenericSchema<unknown, T[]> {
  return v.pipe(
    v.optional(v.unknown(), null),
    v.transform((value): unknown => [value ?? []].flat()),
    v.array(item),
  );
}

/** A null value is taken from the caller's environment. `listed` marks the form `NAME=value`. */
export type Assignment = readonly [name: string, value: string | null, listed?: true];

const assignments = v.nullish(
  v.union([
    v.array(v.pipe(
      v.string(),
      v.transform((entry): Assignment => {
        const [name = "", ...value] = entry.split("=");
        return [name, value.length > 0 ? value.join("=") : null, true];
      }),
    )),
    v.pipe(v.record(v.string(), v.nullable(scalar)), v.transform((values): Assignment[] => Object.entries(values))),
  ]),
  [],
);

const build = v.looseObject({ context: optional, dockerfile: optional, target: optional, args: assignments });
const mount = v.looseObject({ type: optional, source: optional, target: optional, read_only: optional });
const port = v.object({ target: scalar, published: optional, host_ip: optional, protocol: optional });
const envFile = v.union([v.string(), v.pipe(v.object({ path: v.string() }), v.transform(({ path }) => path))]);
/** A service's use of a secret or a config. */
const grant = v.union([
  v.pipe(v.string(), v.transform((source) => ({ source, target: undefined }))),
  v.object({ source: v.string(), target: optional }),
]);
/** Only `file` is kept: `content` may be the secret itself. */
const grantable = v.nullish(v.record(v.string(), v.nullable(v.object({ file: optional }))), {});

const service = v.looseObject({
  image: optional,
  build: v.nullish(build),
  platform: optional,
  user: optional,
  working_dir: optional,
  environment: assignments,
  env_file: v.optional(listOf(envFile), null),
  volumes: v.optional(listOf(v.union([v.string(), mount])), null),
  tmpfs: v.optional(listOf(v.string()), null),
  ports: v.optional(listOf(v.union([scalar, port])), null),
  secrets: v.optional(listOf(grant), null),
  configs: v.optional(listOf(grant), null),
  networks: v.nullish(v.record(v.string(), v.unknown()), {}),
});

const volume = v.looseObject({
  external: v.optional(v.unknown()),
  driver: optional,
  driver_opts: v.optional(v.unknown()),
});

export const COMPOSE_MODEL = v.object({
  services: v.nullish(v.record(v.string(), service), {}),
  volumes: v.nullish(v.record(v.string(), v.nullable(volume)), {}),
  secrets: grantable,
  configs: grantable,
});

export type ComposeModel = v.InferOutput<typeof COMPOSE_MODEL>;
export type Service = v.InferOutput<typeof service>;
export type Build = v.InferOutput<typeof build>;
export type ServiceMount = v.InferOutput<typeof mount>;
