// Elements are built here and nowhere else. A string only ever becomes a text node.

function build(element, classes, children) {
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// el("span.badge.good", "free") is <span class="badge good">free</span>.
// Children that are empty or false are left out.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, children);
}

export function svg(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return build(element, classes, children);
}

// share sets the number from 0 to 1 by which the style sheet sizes, places or shades an element.
export function share(element, value) {
  element.style.setProperty("--share", Math.min(Math.max(value || 0, 0), 1).toFixed(3));
  return element;
}

export function titled(element, title) {
  element.title = title;
  return element;
}

// show replaces only the children that have changed, so a selection in the others stays.
export function show(id, ...children) {
  const parent = document.getElementById(id);
  const fresh = children.flat().filter(Boolean);
  fresh.forEach((child, i) => {
    const old = parent.children[i];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > fresh.length) parent.lastElementChild.remove();
}

export const empty = (words) => el("p.empty", words);
