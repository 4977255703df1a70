// The ledger's database, in a workerd of its own: as on Cloudflare, its work is not the Worker's.

import { benchModules, startWorkerd, type Workerd } from "./workerd.ts";
import type { D1Usage } from "./workers/d1.ts";

export interface D1 extends Workerd {
  query(sql: string, params?: unknown[]): Promise<unknown[][]>;
  usage(): Promise<D1Usage>;
}

type Answer = { error: string } | [{ results: { rows: unknown[][] } }];

export async function startD1(delayMs = 0): Promise<D1> {
  const workerd = await startWorkerd({
    modules: benchModules("d1.ts"),
    vars: { DELAY_MS: String(delayMs) },
    objects: { DATABASE: "Database" },
  });
  return {
    ...workerd,
    async query(sql, params) {
      const init = { method: "POST", body: JSON.stringify({ sql, params }) };
      const answer = await workerd.json<Answer>("/query", init);
      if ("error" in answer) throw new Error(answer.error);
      return answer[0].results.rows;
    },
    usage: () => workerd.json("/usage"),
  };
}
