/** Prints the first column to the left and the others to the right. */
export function printTable(rows: string[][]): void {
  const width = (column: number): number =>
    Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const pad = (cell: string, column: number): string =>
    column === 0 ? cell.padEnd(width(column)) : cell.padStart(width(column));
  console.log(`${rows.map((row) => `  ${row.map(pad).join("   ")}`).join("\n")}\n`);
}

export function megabytes(bytes: number): string {
  return (bytes / 1e6).toFixed(1);
}
