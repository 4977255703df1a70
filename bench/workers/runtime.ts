// The little that these Workers use of workerd's API.

export interface Namespace {
  getByName(name: string): { fetch(url: string, init?: RequestInit): Promise<Response> };
}

export interface Cursor {
  columnNames: string[];
  rowsRead: number;
  rowsWritten: number;
  raw(): Iterable<unknown[]>;
}

export interface Storage {
  sql: { databaseSize: number; exec(sql: string, ...params: unknown[]): Cursor };
  kv: { list(options?: unknown): Iterable<unknown> };
  deleteAlarm(): Promise<void>;
  transactionSync<T>(work: () => T): T;
}

export interface State {
  id: { name: string };
  storage: Storage;
  blockConcurrencyWhile(work: () => Promise<unknown>): void;
}

export interface DurableObject {
  fetch(request: Request): Promise<Response>;
  alarm(): Promise<void>;
}

export type ObjectClass = new (state: State, env: unknown) => DurableObject;

export interface Handler<Env> {
  fetch(request: Request, env: Env, ctx: object): Response | Promise<Response>;
}
