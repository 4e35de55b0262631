import { main } from "./src/cli/main.ts";
import { load } from "./src/base/platform/load.ts";

const args = Deno.build.standalone
  ? (await load<typeof import("./src/base/platform/self.ts")>("base/platform/self.ts")).ownArguments()
  : Deno.args;
Deno.exit(await main(args));
