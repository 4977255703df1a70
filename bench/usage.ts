// What a process has used, from Linux's /proc.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";

/** `schedstat` counts nanoseconds, where `stat` counts hundredths of a second. */
export function cpuMicros(pid: number): number {
  return readdirSync(`/proc/${pid}/task`)
    .map((thread) => readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8"))
    .reduce((total, line) => total + Number.parseInt(line, 10) / 1000, 0);
}

export function residentBytes(pid: number, field: "VmRSS" | "VmHWM" = "VmRSS"): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) * 1024;
}

/** Returns a function that says how far resident memory has been above its present size. */
export function watchGrowth(pid: number): () => number {
  const RESET_PEAK = "5";
  writeFileSync(`/proc/${pid}/clear_refs`, RESET_PEAK);
  const before = residentBytes(pid);
  return () => residentBytes(pid, "VmHWM") - before;
}
