// The official middleware with our adapter.
import { officialWorker } from "../../dev/official/worker.ts";
import { withGuard } from "../../js/client/adapter.ts";
import type { Namespace } from "./runtime.ts";

export default officialWorker((server, env) => {
  withGuard(server, (env as typeof env & { SLOTS: Namespace }).SLOTS);
});
