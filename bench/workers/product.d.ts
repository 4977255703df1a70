// The Worker under measurement, which variants.ts supplies under this name.
import type { Handler, ObjectClass } from "./runtime.ts";

export const PaymentSlot: ObjectClass;
export const Payer: ObjectClass;
declare const handler: Handler<unknown>;
export default handler;
