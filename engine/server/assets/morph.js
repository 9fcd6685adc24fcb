// Updates `target` in place to equal `source`, which preserves focus, scroll positions, open `details` and typed text.

/** @param {Node} target @param {Node} source */
export function morph(target, source) {
  if (!(target instanceof Element && source instanceof Element)) {
    if (target.nodeValue !== source.nodeValue) target.nodeValue = source.nodeValue;
    return;
  }
  if (target.hasAttribute("data-keep")) return;
  for (const name of new Set([...target.getAttributeNames(), ...source.getAttributeNames()])) {
    const value = source.getAttribute(name);
    if (name === "open" || name === "aria-disabled" || value === target.getAttribute(name)) continue;
    if (value === null) target.removeAttribute(name);
    else target.setAttribute(name, value);
  }
  if (target instanceof HTMLInputElement && target.type === "range" && !target.matches(":focus")) target.value = target.defaultValue;
  // An editor without a draft shows the current content of its file.
  if (target instanceof HTMLTextAreaElement && target.textContent !== source.textContent && sessionStorage.getItem(target.id) === null) {
    target.value = source.textContent ?? "";
  }
  if (!(target instanceof HTMLTimeElement)) morphChildren(target, source);
}

/** Children match by id, by `data-post` or option text, or else by node name and order. @param {Element} target @param {Element} source */
function morphChildren(target, source) {
  /** @param {Node} node */
  const getMatchKey = (node) => `${node.nodeName}#${node instanceof Element ? node.id || node.getAttribute("data-post") || (node.matches("option") && node.textContent) : ""}`;
  const unmatched = Map.groupBy([...target.childNodes].reverse(), getMatchKey);
  const pairs = [...source.childNodes].map((node) => ({ node, match: unmatched.get(getMatchKey(node))?.pop() }));
  for (const node of [...unmatched.values()].flat()) node.remove();
  let next = target.firstChild;
  for (const { node, match } of pairs) {
    if (match === next) next = match.nextSibling;
    else target.insertBefore(match ?? node, next);
    if (match) morph(match, node);
  }
}
