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

// share sets a number from 0 to 1 by which the style sheet sizes, places or shades an element.
export function share(element, value, name = "share") {
  element.style.setProperty(`--${name}`, Math.min(Math.max(value || 0, 0), 1).toFixed(3));
  return element;
}

// show changes only what differs, so that the focus, a selection and what was opened stay.
export function show(id, ...children) {
  update(document.getElementById(id), children.flat().filter(Boolean));
}

function update(parent, children) {
  children.forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(fresh);
    else if (old.isEqualNode(fresh)) return;
    else if (old.nodeName !== fresh.nodeName || old.nodeType === Node.TEXT_NODE) old.replaceWith(fresh);
    else {
      copyAttributes(fresh, old);
      update(old, [...fresh.childNodes]);
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function copyAttributes(from, to) {
  for (const name of to.getAttributeNames()) if (name !== "open" && !from.hasAttribute(name)) to.removeAttribute(name);
  for (const { name, value } of from.attributes) {
    if (name === "style") to.style.cssText = value; // the security policy forbids setting it as an attribute
    else if (to.getAttribute(name) !== value) to.setAttribute(name, value);
  }
}

export const empty = (words) => el("p.empty", words);
export const nothingYet = () => empty("Nothing has been recorded yet.");
