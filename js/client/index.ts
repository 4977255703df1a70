export { Guard, type GuardOptions, Hold, type Replay, type SlotNamespace } from "./guard.ts";
export { type Authorization, type Payment, paymentOf, type Submission } from "./payment.ts";
export type { Delivered, Settlement, Steps } from "./protect.ts";
export { CACHE_HEADERS, type Denial, refuse, uncacheable } from "./responses.ts";
