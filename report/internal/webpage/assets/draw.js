"use strict";

// Text reaches the document through textContent only. The page's policy forbids parsing it as markup.
function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function shape(tag, attributes = {}) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const greatest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const number = new Intl.NumberFormat("en-US", { maximumFractionDigits: 1 }).format;
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const clock = (ms) => `${(ms / 1000).toFixed(3)} s`;
const during = (from, to) => (clock(from) === clock(to) ? `at ${clock(from)}` : `from ${clock(from)} to ${clock(to)}`);

function duration(ms) {
  if (ms < 10) return `${number(ms)} ms`;
  return ms < 999.5 ? `${Math.round(ms)} ms` : `${number(ms / 1000)} s`;
}

function relative(from, to, event) {
  const [first, last] = [from, to].map((t) => ({ length: duration(Math.abs(t - event)), side: t < event ? "before" : "after" }));
  if (first.side !== last.side) return `From ${first.length} before to ${last.length} after`;
  return `${first.length === last.length ? "" : `From ${first.length} to `}${last.length} ${last.side}`;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// View is the span of time on screen, and the cause that is highlighted.
class View {
  constructor(from, to, width, cause) {
    Object.assign(this, { from, to, width, cause, perPixel: (to - from) / width });
  }

  // Points far off screen are clamped, as browsers draw huge coordinates badly.
  x(time) { return Math.round(10 * clamp((time - this.from) / this.perPixel, -20, this.width + 20)) / 10; }
  time(x) { return this.from + x * this.perPixel; }
  shows(span) { return span.to >= this.from && span.from <= this.to; }
  dims(mark) { return Boolean(this.cause) && mark.kind.cause !== this.cause; }

  // widen doubles step until it is at least pixels wide. Merging whole steps keeps counts exact.
  widen(step, pixels) { return step * 2 ** Math.max(0, Math.ceil(Math.log2((pixels * this.perPixel) / step))); }
}

// Pen gathers all the shapes of one class into one path, so a row has a few DOM nodes however full it is.
class Pen {
  constructor(view, layers = []) {
    this.view = view;
    this.paths = new Map(layers.map((layer) => [layer, ""]));
    this.texts = [];
  }

  path(className, d) { this.paths.set(className, (this.paths.get(className) ?? "") + d); }

  box(className, span, top, height, gap = 0) {
    const left = this.view.x(span.from);
    this.path(className, `M${left} ${top}H${Math.max(left + 1, this.view.x(span.to) - gap)}v${height}H${left}z`);
  }

  text(className, x, y, text) {
    this.texts.push(Object.assign(shape("text", { class: className, x, y }), { textContent: text }));
  }

  // caption draws text inside a span, if it fits.
  caption(span, y, text) {
    const left = Math.max(0, this.view.x(span.from));
    if (Math.min(this.view.width, this.view.x(span.to)) - left > 6.5 * text.length + 8) this.text("", left + 5, y, text);
  }

  finish(svg) {
    const paths = [...this.paths].filter(([, d]) => d).map(([name, d]) => shape("path", { class: name, d }));
    svg.replaceChildren(...paths, ...this.texts);
  }
}
