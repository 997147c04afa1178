/**
 * Find an element that the page must have.
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [type]
 * @param {ParentNode} parent
 * @returns {T}
 */
export function $(selector, type, parent = document) {
  const found = parent.querySelector(selector);
  if (!(found instanceof (type ?? Element))) throw new Error(`The page has no ${selector}.`);
  return /** @type {T} */ (found);
}

/**
 * Make an element. Children that are strings become text, never HTML.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(Node | string)[]} children
 */
export function element(tag, ...children) {
  const created = document.createElement(tag);
  created.append(...children);
  return created;
}
