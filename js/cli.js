#!/usr/bin/env node
// `x402-edge-guard check <url>`. It is plain JavaScript so that it runs with no build.
import { parseArgs } from "node:util";

/** @typedef {{ name: string, status: string, detail: string, fix?: string }} Check */
/** @typedef {{ ok: boolean, checks: Check[] }} Report */

const USAGE = `Usage: ADMIN_TOKEN=... x402-edge-guard check <url> [--network NAME]

Asks the paywall at <url> whether it is ready to take payments.
Exits with 0 if it is, 1 if a check fails, and 2 if it could not be asked.`;

const DEADLINE_MS = 120_000;

/**
 * @param {string} site
 * @param {string | undefined} network
 * @returns {URL}
 */
function preflightUrl(site, network) {
  const base = site.includes("://") ? site : `https://${site}`;
  if (!URL.canParse(base)) throw new Error(`${site} is not a URL`);
  const url = new URL("/__x402/preflight", base);
  const isLocal = ["localhost", "127.0.0.1", "[::1]"].includes(url.hostname);
  if (url.protocol !== "https:" && !isLocal) {
    throw new Error("the admin token is sent only over https, or to this machine");
  }
  if (network) url.searchParams.set("network", network);
  return url;
}

/**
 * @param {URL} url
 * @param {string} token
 * @returns {Promise<Report>}
 */
async function fetchReport(url, token) {
  const response = await fetch(url, {
    headers: { authorization: `Bearer ${token}` },
    redirect: "manual",
    signal: AbortSignal.timeout(DEADLINE_MS),
  }).catch((error) => {
    throw new Error(`no answer from ${url.origin}: ${(error.cause ?? error).message}`);
  });
  const body = /** @type {Partial<Report> & { message?: string } | null} */ (
    await response.json().catch(() => null)
  );
  if (Array.isArray(body?.checks)) return { ok: body.ok === true, checks: body.checks };
  throw new Error(`${url} answered ${response.status}: ${body?.message ?? "that is no paywall"}`);
}

/**
 * A check may quote what a facilitator or an origin said, which must not steer the terminal.
 * @param {string} text
 * @returns {string}
 */
function printable(text) {
  return text.replace(/\p{Cc}/gu, " ");
}

/** @param {Report} report */
function print({ ok, checks }) {
  for (const { name, status, detail, fix } of checks) {
    console.log(printable(`${status.toUpperCase()}  ${name}: ${detail}`));
    if (fix) console.log(printable(`      Fix: ${fix}`));
  }
  /** @type {(status: string) => number} */
  const count = (status) => checks.filter((check) => check.status === status).length;
  const tally = `${count("pass")} passed, ${count("warn")} warned, ${count("fail")} failed`;
  console.log(`\n${ok ? "Ready" : "Not ready"}: ${tally}.`);
}

/** @returns {Promise<number>} the exit code */
async function main() {
  const { values, positionals } = parseArgs({
    options: { network: { type: "string" }, help: { type: "boolean", short: "h" } },
    allowPositionals: true,
  });
  const [command, site, ...extra] = positionals;
  if (values.help || command !== "check" || !site || extra.length > 0) {
    (values.help ? console.log : console.error)(USAGE);
    return values.help ? 0 : 2;
  }
  const token = process.env.ADMIN_TOKEN?.trim();
  if (!token) throw new Error("set ADMIN_TOKEN to the paywall's admin token");

  const report = await fetchReport(preflightUrl(site, values.network), token);
  print(report);
  return report.ok ? 0 : 1;
}

process.exitCode = await main().catch((error) => {
  console.error(printable(`error: ${error.message}`));
  return 2;
});
