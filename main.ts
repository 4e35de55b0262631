import { main } from "./src/cli/main.ts";
import { load } from "./src/platform/load.ts";

const args = Deno.build.standalone
  ? (await load<typeof import("./src/platform/self.ts")>("platform/self.ts")).ownArguments()
  : Deno.args;
Deno.exit(await main(args));
