// Looks into Durable Objects from outside, since a Worker cannot list them.
import { copyFileSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";

export function countStoredObjects(namespaceFolder: string): number {
  if (!existsSync(namespaceFolder)) return 0;
  return readdirSync(namespaceFolder)
    .filter((name) => /^[0-9a-f]{64}\.sqlite$/.test(name))
    .filter((name) => holdsData(join(namespaceFolder, name))).length;
}

/** Reads a copy, so as not to take a lock from workerd. */
function holdsData(file: string): boolean {
  const scratch = mkdtempSync(join(tmpdir(), "x402-object-"));
  const copy = join(scratch, "object.sqlite");
  let database: DatabaseSync | undefined;
  try {
    if (existsSync(`${file}-wal`)) copyFileSync(`${file}-wal`, `${copy}-wal`);
    copyFileSync(file, copy);
    database = new DatabaseSync(copy);
    return hasContent(database);
  } catch {
    // Copied in the middle of a write: the object is in use.
    return true;
  } finally {
    database?.close();
    rmSync(scratch, { recursive: true });
  }
}

function hasContent(database: DatabaseSync): boolean {
  const tables = database.prepare("SELECT name FROM sqlite_master WHERE type = 'table'").all();
  return tables.some(({ name }) => {
    // The runtime keeps the alarm under key 1 of its own table, beside its bookkeeping.
    if (name !== "_cf_METADATA") return true;
    return database.prepare("SELECT 1 FROM _cf_METADATA WHERE key = 1 AND value IS NOT NULL").get();
  });
}
