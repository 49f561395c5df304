// A cursor is the place in a chart whose figures are shown. Mouse, finger and
// keyboard move it alike.

const moves = {
  ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1], Home: [-Infinity, 0], End: [Infinity, 0],
};

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// cursor follows the chart in the element with this id, and returns a function that
// gives its place, or null. Of the chart it needs:
//   at(x, y)            the place at this point of the window, or null
//   move(place, dx, dy) the place so many steps right and down; from null, the first
//   draw()              to show the chart anew
export function cursor(id, chart) {
  const element = document.getElementById(id);
  let pointed = null; // lasts only while the pointer is there
  let chosen = null;
  const set = (point, choice) => {
    [pointed, chosen] = [point, choice];
    chart.draw();
  };
  const onChart = (event) => event.target.closest("[role=slider]");
  const at = (event) => (onChart(event) ? chart.at(event.clientX, event.clientY) : null);

  // A finger that turns out to scroll the page leaves without a pointerup, and so chooses nothing.
  element.onpointerdown = element.onpointermove = (event) => set(at(event), chosen);
  element.onpointerup = (event) => onChart(event) && set(null, at(event));
  element.onpointerleave = () => set(null, chosen);
  element.onclick = (event) => event.target.matches("button.clear") && set(null, null);
  element.onkeydown = (event) => {
    if (!onChart(event) || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") set(null, null);
    if (!moves[event.key]) return;
    event.preventDefault();
    set(null, chart.move(pointed ?? chosen, ...moves[event.key]));
  };
  return () => pointed ?? chosen;
}

// slider lets the keyboard reach a chart of so many places, and a screen reader say its figures.
export function slider(element, label, place, places, figures) {
  const attributes = { role: "slider", tabindex: 0, "aria-label": label, "aria-valuemax": places - 1, "aria-valuenow": place ?? 0, "aria-valuetext": figures };
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
