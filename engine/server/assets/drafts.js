// Saves unsent input in `sessionStorage`, under the id of its field.

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field */

/** @param {ParentNode} root */
const findFields = (root) => /** @type {NodeListOf<Field>} */ (root.querySelectorAll("textarea[id], select[id]:not([data-go]), input[id]:not([type])"));

/** Returns the storage key of the address that names the file version on which a draft is based. @param {Field} field */
const getBaseKey = (field) => `base of ${field.id}`;

/** A comment's name contains the location and text of its line. @param {HTMLElement} button */
function getCommentName(button) {
  return `comments.${button.closest(".hunks")?.getAttribute("data-path")}, ${button.dataset.line}:\n${button.nextElementSibling?.textContent}`;
}

/** @param {Element} diff @param {string} name */
function getCommentField(diff, name) {
  const id = `${diff.getAttribute("data-task")} ${name}`;
  const ariaLabel = `Your comment on ${name.slice("comments.".length)}`;
  return document.getElementById(id) ?? Object.assign(document.createElement("textarea"), { id, name, ariaLabel, className: "comment" });
}

/** Comments on lines that this page does not have are listed first, so that they are sent too. @param {Element} diff */
function restoreComments(diff) {
  const prefix = `${diff.getAttribute("data-task")} comments.`;
  for (const id of Object.keys(sessionStorage).filter((id) => id.startsWith(prefix) && sessionStorage.getItem(id) && !document.getElementById(id))) {
    const name = id.slice(id.indexOf(" ") + 1);
    const button = [.../** @type {NodeListOf<HTMLElement>} */ (diff.querySelectorAll("[data-line]"))].find((candidate) => getCommentName(candidate) === name);
    const label = Object.assign(document.createElement("label"), { className: "detached-comment", textContent: id.slice(prefix.length) });
    if (button) button.parentElement?.after(getCommentField(diff, name));
    else diff.insertBefore(label, diff.firstChild).append(getCommentField(diff, name));
  }
}

/** Restores the drafts of fields that have just been rendered. */
export function restoreDrafts() {
  document.querySelectorAll("[data-task]").forEach(restoreComments);
  for (const field of findFields(document)) {
    const [draft, address] = [sessionStorage.getItem(field.id), sessionStorage.getItem(getBaseKey(field))];
    const isValidOption = !(field instanceof HTMLSelectElement) || [...field.options].some((option) => option.value === draft);
    if (draft === null || !isValidOption) continue;
    if (draft !== field.value) field.value = draft;
    if (address && address !== location.hash) location.replace(address);
  }
}

/** @param {HTMLFormElement} form */
export const snapshotForm = (form) => ({ form, values: [...findFields(form)].map((field) => ({ field, value: field.value })) });

/**
 * Clears the values that were sent, and keeps any text that was typed during the request.
 * @param {ReturnType<typeof snapshotForm>} sent @param {string | undefined} address the address of the next page
 */
export function clearSentDrafts({ form, values }, address) {
  for (const input of /** @type {NodeListOf<HTMLInputElement>} */ (form.querySelectorAll("[type=file]"))) input.value = "";
  for (const { field, value } of values) {
    const isUntouched = field.value === value;
    if ("document" in field.dataset) sessionStorage.setItem(getBaseKey(field), address ?? "");
    else if (field.value.startsWith(value) && !(field instanceof HTMLSelectElement)) field.value = field.value.slice(value.length);
    if (isUntouched) sessionStorage.removeItem(field.id);
    else sessionStorage.setItem(field.id, field.value);
    if (isUntouched && field.matches(".comment")) field.remove();
  }
}

document.addEventListener("input", ({ target }) => {
  const field = [...findFields(document)].find((field) => field === target);
  if (field) sessionStorage.setItem(field.id, field.value);
  if (field && "document" in field.dataset) sessionStorage.setItem(getBaseKey(field), location.hash);
});

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  const [diff, form] = [target.closest("[data-task]"), target.closest("form")];
  if (diff && target.dataset.line) {
    const field = getCommentField(diff, getCommentName(target));
    target.parentElement?.after(field);
    field.focus();
  } else if (form && "discard" in target.dataset) {
    for (const field of findFields(form)) sessionStorage.removeItem(field.id);
    form.reset();
  }
});
