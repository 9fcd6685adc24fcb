// Ignores a click that was aimed at something else: the second of a double click, or one on a button that has just moved.

/** How long a button ignores clicks after it has moved or been clicked. Longer than a double click takes. */
const LOCK_DURATION_MS = 700;

/** @type {WeakMap<Element, number>} */
const unlockTimers = new WeakMap();
const pointer = { x: -1, y: -1 };

/** Runs `update`, and locks each submit button that it adds, moves or gives another action. @param {() => void} update */
export function lockChangedButtons(update) {
  const before = measureButtons();
  update();
  for (const [button, current] of measureButtons()) {
    const previous = before.get(button);
    if (!previous || previous.action !== current.action || hasMoved(previous.bounds, current.bounds)) lockButton(button);
  }
}

function measureButtons() {
  const buttons = [...document.querySelectorAll("button")].filter(isSubmitButton);
  return new Map(buttons.map((button) => [button, { action: describeAction(button), bounds: button.getBoundingClientRect() }]));
}

/** @param {HTMLButtonElement} button */
function isSubmitButton(button) {
  return button.type === "submit" && button.form !== null;
}

/** The request that `button` sends, without typed text. An update can reuse the element for another request. @param {HTMLButtonElement} button */
function describeAction(button) {
  const hiddenFields = [...(button.form?.querySelectorAll("input") ?? [])].filter((input) => input.type === "hidden");
  return JSON.stringify([button.dataset.post ?? button.form?.dataset.post, button.value, hiddenFields.map((input) => input.value)]);
}

/** A shift by less than the button's size counts only if it brings the button under the pointer. @param {DOMRect} previous @param {DOMRect} current */
function hasMoved(previous, current) {
  const overlaps = current.left <= previous.right && previous.left <= current.right && current.top <= previous.bottom && previous.top <= current.bottom;
  return !overlaps || (containsPointer(current) && !containsPointer(previous));
}

/** @param {DOMRect} bounds */
function containsPointer({ left, right, top, bottom }) {
  return left <= pointer.x && pointer.x <= right && top <= pointer.y && pointer.y <= bottom;
}

/** @param {HTMLButtonElement} button */
function lockButton(button) {
  clearTimeout(unlockTimers.get(button));
  button.ariaDisabled = "true";
  const timer = setTimeout(() => button.removeAttribute("aria-disabled"), LOCK_DURATION_MS);
  unlockTimers.set(button, timer);
}

/** @param {MouseEvent} event */
function filterClick(event) {
  const button = event.target instanceof Element && event.target.closest("button");
  if (!button || !isSubmitButton(button)) return;
  // Enter in a text field makes the browser click the form's default button. `detail` counts a pointer's clicks.
  const isImplicitSubmission = event.detail === 0 && document.activeElement !== button;
  if (isImplicitSubmission) return;
  if (button.ariaDisabled || event.detail > 1) event.preventDefault();
  else lockButton(button);
}

/** @param {PointerEvent} event */
function trackPointer({ clientX, clientY }) {
  Object.assign(pointer, { x: clientX, y: clientY });
}

document.addEventListener("pointermove", trackPointer);
document.addEventListener("pointerdown", trackPointer);
document.addEventListener("click", filterClick, { capture: true });
