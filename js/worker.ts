// The Worker's entry point. The one that worker-build generates builds a WorkerEntrypoint and
// several proxies for every request, which is a large share of the cost of an unpaid 402.
import Generated from "worker-build-output";

export { Payer, PaymentSlot } from "worker-build-output";

const { serve, sweep } = Generated.prototype;
const wasm = globalThis.__worker_init_state;

/**
 * The generated constructor replaces the Wasm instance after a panic. Left to the next Durable
 * Object call, that would happen under a request that is already running.
 */
function recoverFromPanic(env: unknown, ctx: unknown): void {
  if (wasm.criticalError) new Generated(ctx, env);
}

export default {
  fetch(request: Request, env: unknown, ctx: unknown): Response | Promise<Response> {
    recoverFromPanic(env, ctx);
    return serve(request, env, ctx);
  },
  scheduled(controller: unknown, env: unknown, ctx: unknown): Promise<void> {
    recoverFromPanic(env, ctx);
    return sweep(controller, env, ctx);
  },
};
