// SQLite behind the protocol of workerd's D1 binding. It runs in this process, so that, as on
// Cloudflare, the database's work is not the Worker's CPU time.
import type { IncomingMessage } from "node:http";
import { DatabaseSync, type SQLInputValue } from "node:sqlite";
import { type Call, type Reply, Service } from "../dev/services/service.ts";

interface Query {
  sql: string;
  params?: SQLInputValue[];
}

export interface D1Call extends Call {
  queries: Query[];
}

export class LocalD1 extends Service<D1Call> {
  readonly database = new DatabaseSync(":memory:");

  protected receive({ url = "", headers }: IncomingMessage, body: Buffer): Promise<Reply> {
    return this.dispatch({ name: url, headers, queries: [JSON.parse(body.toString())].flat() });
  }

  protected answer({ name, queries }: D1Call): Reply {
    this.database.exec("BEGIN");
    try {
      const json = queries.map((query) => this.#run(query, name.includes("ROWS_AND_COLUMNS")));
      this.database.exec("COMMIT");
      return { json };
    } catch (error) {
      this.database.exec("ROLLBACK");
      return { json: { success: false, error: String(error) } };
    }
  }

  #run({ sql, params = [] }: Query, wantsRows: boolean): unknown {
    const before = this.#totalChanges();
    const statement = this.database.prepare(sql);
    statement.setReturnArrays(true);
    const rows = statement.all(...params);
    const columns = statement.columns().map(({ name }) => name);
    return {
      success: true,
      results: wantsRows ? { columns, rows } : [],
      meta: { changes: this.#totalChanges() - before },
    };
  }

  #totalChanges(): number {
    return Number(this.database.prepare("SELECT total_changes() AS n").get()?.n);
  }
}
