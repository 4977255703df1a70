// Changes to the globals, which must be in place before the measured Worker is loaded.

interface Instance {
  exports: { memory: { buffer: ArrayBuffer } };
}

declare const WebAssembly: { Instance: new (...args: unknown[]) => Instance };

export const probes = { clockAheadMs: 0, logLines: 0, wasm: undefined as Instance | undefined };

export const realNow = Date.now;
Date.now = () => realNow() + probes.clockAheadMs;

WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
  construct(Real, args) {
    probes.wasm = new Real(...args);
    return probes.wasm;
  },
});

for (const level of ["log", "error"] as const) {
  const print = console[level];
  console[level] = (...line) => {
    probes.logLines += 1;
    print(...line);
  };
}
