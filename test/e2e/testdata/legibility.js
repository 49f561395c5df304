// An expression that lists what makes a page hard to read, or is "none".
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

  // paint lays a colour over the pixel, and returns the pixel's luminance as WCAG defines it.
  function paint(colour) {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  }

  function paintBackground(element) {
    if (!element) {
      [canvas.filter, canvas.globalAlpha] = ["none", 1];
      return paint(matchMedia("(prefers-color-scheme: dark)").matches ? "#121212" : "#fff");
    }
    paintBackground(element.parentElement);
    const style = getComputedStyle(element);
    if (style.filter !== "none") canvas.filter = style.filter;
    canvas.globalAlpha *= style.opacity;
    return paint(style.backgroundColor);
  }

  function contrast(element) {
    const both = [paintBackground(element), paint(getComputedStyle(element).color)];
    return (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05);
  }

  const faults = new Set();
  if (document.documentElement.scrollWidth > outerWidth) faults.add("it is wider than the screen");
  for (const element of document.body.querySelectorAll("*")) {
    const words = [...element.childNodes].filter((node) => node instanceof Text).map((node) => node.data).join("").trim();
    if (!words || !element.checkVisibility()) continue;
    if (contrast(element) < 4.5) faults.add(`"${words}" has a contrast of ${contrast(element).toFixed(2)}`);
    if (element.scrollWidth > element.clientWidth + 1) faults.add(`"${words}" does not fit its place`);
  }
  return [...faults].join("; ") || "none";
})()
