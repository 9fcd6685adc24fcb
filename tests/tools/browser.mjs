// Opens the board in a headless Chromium. The arguments are the browser, `qd`, and the calling script's own.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const [executablePath, program] = process.argv.slice(2);

export const runQd = (...args) => JSON.parse(execFileSync(program, [...args, "--json"], { encoding: "utf8" }));

export async function openBoard() {
  const browser = await chromium.launch({ executablePath });
  const context = await browser.newContext();
  context.setDefaultTimeout(Number(process.env.TIMEOUT_MS ?? 60_000));
  const page = await context.newPage();
  const link = runQd("board").url;
  const pageErrors = [];
  page.on("pageerror", (error) => pageErrors.push(error.message));
  page.on("console", (message) => {
    if (message.text().includes("Content Security")) {
      pageErrors.push(message.text());
    }
  });
  await page.goto(link);
  await page.getByRole("link", { name: "New task" }).waitFor();
  return { browser, context, page, link, pageErrors };
}
