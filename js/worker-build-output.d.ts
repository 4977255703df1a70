/** What worker-build generates from the crate. worker-build.sh resolves the name. */
declare module "worker-build-output" {
  export default class Generated {
    constructor(ctx: unknown, env: unknown);
    serve: (request: Request, env: unknown, ctx: unknown) => Response | Promise<Response>;
    sweep: (controller: unknown, env: unknown, ctx: unknown) => Promise<void>;
  }
  export class PaymentSlot {}
  export class Payer {}
}

/** Set by the `worker` crate; its panic hook raises the flag. */
declare var __worker_init_state: { criticalError: boolean };
