import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";

export interface Started {
  child: ChildProcess;
  /** What `ready` matched. */
  match: RegExpExecArray;
  stop(): Promise<void>;
}

const running = new Set<() => void>();

// No child outlives us. A signal alone would skip the exit handler.
process.on("exit", () => {
  for (const kill of running) kill();
});
process.on("SIGINT", () => process.exit(130));
process.on("SIGTERM", () => process.exit(143));
process.on("SIGHUP", () => process.exit(129));

/** Starts a server in a process group of its own, and waits until its output matches `ready`. */
export async function startProcess(
  command: string,
  args: string[],
  ready: RegExp,
  options: SpawnOptions = {},
): Promise<Started> {
  const child = spawn(command, args, { ...options, detached: true, stdio: "pipe" });
  await once(child, "spawn");
  const kill = (): void => void process.kill(-Number(child.pid), "SIGKILL");
  running.add(kill);
  const exited = once(child, "exit").then(() => running.delete(kill));

  const match = await new Promise<RegExpExecArray>((resolve, reject) => {
    let output = "";
    const read = (chunk: Buffer): void => {
      output += chunk;
      const found = ready.exec(output);
      if (!found) return;
      // The streams keep flowing, so a full pipe never blocks the child.
      child.stdout.off("data", read);
      child.stderr.off("data", read);
      resolve(found);
    };
    child.stdout.on("data", read);
    child.stderr.on("data", read);
    child.on("close", () => reject(new Error(`${command} stopped while starting:\n${output}`)));
  });

  return {
    child,
    match,
    async stop() {
      if (running.has(kill)) kill();
      await exited;
    },
  };
}
