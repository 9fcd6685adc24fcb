// Sends forms as JSON.

import { clearSentDrafts, snapshotForm } from "./drafts.js";
import { post } from "./client.js";

let toastTimer = 0;

/** @param {string} text */
function showToast(text) {
  const element = /** @type {HTMLElement} */ (document.getElementById("toast"));
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 2500 + 60 * text.length);
}

/** Omits empty fields, and stores a field named `a.b` as property `b` of object `a`. @param {HTMLFormElement} form @param {HTMLElement | null} button */
async function readForm(form, button) {
  /** @type {Record<string, any>} */
  const body = {};
  for (const [name, value] of new FormData(form, button)) {
    const field = form.elements.namedItem(name);
    const [, outer, inner] = name.match(/^(\w+)\.(.*)$/s) ?? [];
    if (value instanceof File) {
      const uploadPath = field instanceof HTMLElement ? field.dataset.upload : undefined;
      if (value.name) body[name] = [...(body[name] ?? []), await post(`${uploadPath}?${new URLSearchParams({ name: value.name })}`, value)];
    } else if (!value.trim()) continue;
    else if (outer && inner) body[outer] = { ...body[outer], [inner]: value };
    else if (field instanceof HTMLElement && "json" in field.dataset) body[name] = JSON.parse(value);
    else if (field instanceof HTMLElement && "list" in field.dataset) body[name] = value.split(/[\s,]+/).filter(Boolean);
    else body[name] = value;
  }
  return body;
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} button */
async function submitForm(form, button) {
  const { post: path, then, confirm: question } = { ...form.dataset, ...button?.dataset };
  if (form.ariaDisabled || (question && !confirm(question))) return;
  const output = form.querySelector("output");
  form.ariaDisabled = "true";
  try {
    const sent = snapshotForm(form);
    const body = await readForm(form, button);
    const reply = path ? await post(path, JSON.stringify(body)) : body;
    const next = then?.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(reply[name]));
    clearSentDrafts(sent, next);
    if (form.matches(".editor")) showToast("Saved.");
    output?.replaceChildren();
    form.closest("details.menu")?.removeAttribute("open");
    if (next) location.hash = next;
  } catch (error) {
    const text = error instanceof TypeError ? "The daemon did not respond. Your input is kept." : String(Object(error).message);
    if (output) output.value = text;
    else showToast(text);
  } finally {
    form.ariaDisabled = null;
  }
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target instanceof HTMLFormElement) void submitForm(event.target, event.submitter);
});

document.addEventListener("input", ({ target }) => {
  const { value, dataset } = /** @type {HTMLInputElement} */ (target);
  if (dataset.go) location.replace(value ? dataset.go + encodeURIComponent(value) : dataset.go.replace(/\?.*/, ""));
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (target instanceof HTMLTextAreaElement && key === "Enter" && !event.isComposing && !event.shiftKey) {
    if (!(event.ctrlKey || event.metaKey || "enter" in target.dataset)) return;
    target.form?.requestSubmit(target.form.querySelector("button.primary"));
  } else if (target instanceof HTMLElement && target.dataset.line && ["ArrowUp", "ArrowDown"].includes(key)) {
    const lines = [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-line]"))];
    lines[lines.indexOf(target) + (key === "ArrowUp" ? -1 : 1)]?.focus();
  } else return;
  event.preventDefault();
});
