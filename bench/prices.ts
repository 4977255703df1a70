// Cloudflare's meters: the paid plan's price per million units, and the free plan's units a day.

export interface Meter {
  label: string;
  dollarsPerMillion: number;
  /** Absent where the free plan has no daily limit that stops a purchase. */
  freePerDay?: number;
}

/** An object is billed as if it used this much, whatever it does use. */
const OBJECT_GB = 0.128;

export const METERS = {
  requests: { label: "Worker requests", dollarsPerMillion: 0.3, freePerDay: 100_000 },
  cpu: { label: "Worker CPU ms, taken as the free plan's limit", dollarsPerMillion: 0.02 },
  logs: { label: "Log lines", dollarsPerMillion: 0.6 },
  objectRequests: { label: "Object requests", dollarsPerMillion: 0.15, freePerDay: 100_000 },
  objectSeconds: {
    label: "Object seconds",
    dollarsPerMillion: 12.5 * OBJECT_GB,
    freePerDay: 13_000 / OBJECT_GB,
  },
  objectWrites: { label: "Object rows written", dollarsPerMillion: 1, freePerDay: 100_000 },
  objectReads: { label: "Object rows read", dollarsPerMillion: 0.001, freePerDay: 5_000_000 },
  ledgerWrites: { label: "D1 rows written", dollarsPerMillion: 1, freePerDay: 100_000 },
  ledgerReads: { label: "D1 rows read", dollarsPerMillion: 0.001, freePerDay: 5_000_000 },
} satisfies Record<string, Meter>;
