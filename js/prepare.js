// npm runs `prepare` after an install in the checkout, and when it installs us from a git URL.
// Only the second needs a build, and there the project being installed into is another one.
import { execSync } from "node:child_process";
import { realpathSync } from "node:fs";

const project = process.env.npm_config_local_prefix;
if (project && realpathSync(project) !== realpathSync(".")) {
  execSync("npm run build", { stdio: "inherit" });
}
