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

const worker = {
  fetch(request: Request, env: object, ctx: unknown): Response | Promise<Response> {
    recoverFromPanic(env, ctx);
    return serve(request, env, ctx);
  },
  scheduled(controller: unknown, env: object, ctx: unknown): Promise<void> {
    recoverFromPanic(env, ctx);
    return sweep(controller, env, ctx);
  },
};

export default worker;

/** The paywall with a price list from the bundle, for one that is too big for a var. */
export function paywall({ PAID_ROUTES, ...others }: { PAID_ROUTES: unknown }): typeof worker {
  // The Durable Objects read their own environment, and would never see any other setting.
  const [other] = Object.keys(others);
  if (other) throw new TypeError(`paywall() takes only PAID_ROUTES: set ${other} as a var`);

  // The Rust side parses its configuration once for each environment object.
  const overlaid = new WeakMap<object, object>();
  const withRoutes = (env: object): object => {
    const result = overlaid.get(env) ?? { ...env, PAID_ROUTES };
    overlaid.set(env, result);
    return result;
  };
  return {
    fetch: (request, env, ctx) => worker.fetch(request, withRoutes(env), ctx),
    scheduled: (controller, env, ctx) => worker.scheduled(controller, withRoutes(env), ctx),
  };
}
