// Headless Chromium that reaches loopback only. `CHROMIUM` names one that is not on the PATH.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, afterEach } from "node:test";
import { type BrowserContextOptions, chromium, type Page } from "playwright-core";

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 375, height: 667 };

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const ARGS = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-gpu",
  "--disable-quic",
  "--disable-sync",
  "--no-first-run",
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

export interface Tab {
  page: Page;
  /** Uncaught errors and Content-Security-Policy violations, from every tab of the profile. */
  problems: string[];
}

function executablePath(): string {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const candidates = NAMES.flatMap((name) => folders.map((folder) => join(folder, name)));
  const path = process.env.CHROMIUM ?? candidates.find(existsSync);
  if (!path) throw new Error("no Chromium on the PATH: install it, or set CHROMIUM");
  return path;
}

/** One browser for a test file. Each call of the result opens a new profile, for one test. */
export async function useBrowser(): Promise<(options?: BrowserContextOptions) => Promise<Tab>> {
  const browser = await chromium.launch({ executablePath: executablePath(), args: ARGS });
  afterEach(() => Promise.all(browser.contexts().map((context) => context.close())));
  after(() => browser.close());

  return async (options) => {
    const context = await browser.newContext({ viewport: DESKTOP, locale: "en-US", ...options });
    const problems: string[] = [];
    context.setDefaultTimeout(60_000);
    context.on("weberror", (error) => problems.push(error.error().message));
    context.on("console", (message) => {
      if (message.text().includes("Content Security Policy")) problems.push(message.text());
    });
    return { page: await context.newPage(), problems };
  };
}
