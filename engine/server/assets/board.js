// Renders the page that the URL fragment names, and applies its updates.

import { lockChangedButtons } from "./clicks.js";
import { restoreDrafts } from "./drafts.js";
import "./forms.js";
import { AuthenticationError, logIn, streamUpdates } from "./client.js";
import { morph } from "./morph.js";

const connection = /** @type {HTMLElement} */ (document.getElementById("connection"));
let subscription = new AbortController();
let currentPage = "";

/** @param {import("./client.js").Update} update */
function renderUpdate({ address, regions }) {
  if (address) history.replaceState(null, "", address);
  for (const region of regions) {
    const source = Object.assign(document.createElement("template"), { innerHTML: region }).content.firstElementChild;
    const target = source && document.getElementById(source.id);
    if (target) morph(target, source);
  }
  restoreDrafts();
  updateTimes();
  connection.replaceChildren();
  document.title = document.getElementById("nav")?.dataset.title ?? document.title;
  const page = location.hash.replace(/\?.*/, "");
  if (page !== currentPage) {
    scrollTo(0, 0);
    /** @type {HTMLElement | null} */ (document.querySelector("[data-focus]") ?? document.querySelector("main"))?.focus({ preventScroll: true });
  }
  currentPage = page;
}

/** @param {import("./client.js").Update} update */
function applyUpdate(update) {
  lockChangedButtons(() => renderUpdate(update));
}

async function subscribeToPage() {
  subscription.abort();
  subscription = new AbortController();
  const { signal } = subscription;
  const code = location.hash.match(/^#enter=(\w+)$/)?.[1];
  if (code) {
    history.replaceState(null, "", "#/");
    // An invalid code does not matter if the browser is already logged in.
    await logIn(code).catch(() => {});
  }
  while (!signal.aborted) {
    const failure = await streamUpdates(location.hash.slice(1) || "/", signal, applyUpdate).catch((/** @type {unknown} */ error) => error);
    if (signal.aborted) return;
    connection.textContent =
      failure instanceof AuthenticationError ? "Run “qd board” for a login link." : "Reconnecting… If the daemon is down, “qd up” starts it.";
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

/** @param {number} seconds @param {number} unitCount the number of units to show, from the largest */
function formatDuration(seconds, unitCount) {
  const parts = [[seconds / 86400, "d"], [(seconds / 3600) % 24, "h"], [(seconds / 60) % 60, "m"], [seconds % 60, "s"]];
  const first = parts.findIndex(([count]) => Number(count) >= 1);
  return parts.slice(first).slice(0, unitCount).map(([count, unit]) => `${Math.floor(Number(count))}${unit}`).join(" ");
}

const timeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dateTimeFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

function updateTimes() {
  for (const time of document.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const elapsedSeconds = (Date.now() - at.getTime()) / 1000;
    let text;
    if ("age" in time.dataset) text = elapsedSeconds < 60 ? "just now" : `${formatDuration(elapsedSeconds, 1)} ago`;
    else if ("due" in time.dataset) text = elapsedSeconds >= 0 ? "now" : `in ${formatDuration(-elapsedSeconds, 2)}`;
    else text = (at.toDateString() === new Date().toDateString() ? timeFormat : dateTimeFormat).format(at);
    if (time.textContent !== text) time.textContent = text;
  }
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    document.querySelector("details.menu[open]")?.removeAttribute("open");
    document.querySelector("main")?.focus({ preventScroll: true });
  }
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  const target = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement)) return;
  event.preventDefault();
  target.focus();
  target.click();
});

// External links open in a new tab, without a referrer.
document.addEventListener("click", ({ target }) => {
  const link = target instanceof Element && target.closest("a[href^='http']");
  if (link) Object.assign(link, { target: "_blank", rel: "noreferrer" });
});

// A browser allows a host six connections, so a hidden tab closes its stream.
document.addEventListener("visibilitychange", () => (document.hidden ? subscription.abort() : void subscribeToPage()));
addEventListener("hashchange", subscribeToPage);
setInterval(updateTimes, 1000);
void subscribeToPage();
