// Preloaded by the stand-in. These two are all that bosn asks about how it was started.
const executable = Deno.realPathSync(Deno.env.get("STAND_IN")!);
Deno.env.delete("STAND_IN");
Object.assign(Deno, { build: { ...Deno.build, standalone: true }, execPath: () => executable });
