// Prints the median milliseconds from a reload until a page of the board is painted. Takes the route and a selector in it.
import { openBoard } from "./browser.mjs";

const [route, selector] = process.argv.slice(4);
const { browser, page, link } = await openBoard();
await page.addInitScript((selector) => {
  globalThis.painted = new Promise((resolve) => {
    const resolveAfterPaint = () => {
      if (document.querySelector(selector)) {
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
      }
    };
    new MutationObserver(resolveAfterPaint).observe(document, { childList: true, subtree: true });
  });
}, selector);
await page.goto(`${new URL(link).origin}/#${route}`);
const times = [];
while (times.length < 21) {
  await page.reload();
  times.push(await page.evaluate(() => globalThis.painted));
}
console.log(times.sort((a, b) => a - b)[10]);
await browser.close();
