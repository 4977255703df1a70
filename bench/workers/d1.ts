// A database behind the protocol of workerd's D1 binding. Like D1 it is an object's SQLite, so its
// limits and its counts of rows are the ones that Cloudflare bills by.
import type { Handler, Namespace, State, Storage } from "./runtime.ts";

interface Query {
  sql: string;
  params?: unknown[];
}

/** Since the last reading. */
export interface D1Usage {
  rowsRead: number;
  rowsWritten: number;
}

export class Database {
  readonly #storage: Storage;
  #usage: D1Usage = { rowsRead: 0, rowsWritten: 0 };

  constructor({ storage }: State) {
    this.#storage = storage;
  }

  async fetch(request: Request): Promise<Response> {
    if (request.method === "GET") {
      const usage = Response.json(this.#usage);
      this.#usage = { rowsRead: 0, rowsWritten: 0 };
      return usage;
    }
    const queries = [(await request.json()) as Query | Query[]].flat();
    try {
      const run = (): unknown[] => queries.map((query) => this.#run(query));
      return Response.json(this.#storage.transactionSync(run));
    } catch (error) {
      return Response.json({ success: false, error: String(error) });
    }
  }

  #run({ sql, params = [] }: Query): unknown {
    const before = this.#totalChanges();
    const cursor = this.#storage.sql.exec(sql, ...params);
    const rows = [...cursor.raw()];
    this.#usage.rowsRead += cursor.rowsRead;
    this.#usage.rowsWritten += cursor.rowsWritten;
    const meta = {
      changes: this.#totalChanges() - before,
      size_after: this.#storage.sql.databaseSize,
    };
    return { success: true, results: { columns: cursor.columnNames, rows }, meta };
  }

  #totalChanges(): number {
    return Number([...this.#storage.sql.exec("SELECT total_changes()").raw()]);
  }
}

export default {
  async fetch(request, { DATABASE, DELAY_MS }) {
    if (Number(DELAY_MS)) await new Promise((done) => setTimeout(done, Number(DELAY_MS)));
    return DATABASE.getByName("ledger").fetch(request.url, request as RequestInit);
  },
} satisfies Handler<{ DATABASE: Namespace; DELAY_MS: string }>;
