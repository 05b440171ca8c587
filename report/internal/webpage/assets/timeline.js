
const NARROWEST = 20; // milliseconds
const FEW_ROWS = 30;

// Timeline lays the tracks out, and handles pointer and key events.
class Timeline {
  constructor(section, data) {
    data.marks = (data.marks ?? []).map(([kind, count, from, to]) => ({ kind: data.kinds[kind], count, from, to }));
    section.replaceChildren(document.getElementById("timeline").content.cloneNode(true));
    Object.assign(this, { section, data, from: data.from, to: data.to, cause: "", tracks: tracksOf(data), current: null, at: null });
    for (const part of ["tracks", "backdrop", "brush", "cursor", "evidence"]) this[`${part}Node`] = section.querySelector(`.${part}`);
    this.tracks.forEach((track) => this.addRow(track));
    section.querySelector(".legend").hidden = !data.pods;
    section.querySelector("label").hidden = !data.pods || data.marks.length === 0;
    section.querySelector("[data-do=drops]").hidden = data.marks.length === 0;
    this.listen();
    this.draw();
    this.resizes = new ResizeObserver(() => this.width() !== this.view.width && this.drawSoon());
    this.resizes.observe(this.tracksNode);
  }

  close() {
    this.resizes.disconnect();
    cancelAnimationFrame(this.frame);
    this.section.replaceChildren();
  }

  addRow(track) {
    const label = element("div", "label"), name = element("span", "");
    name.append(element("bdi", "", track.label));
    label.append(name, element("small", "", track.hint));
    Object.assign(track, { row: element("div", `track ${track.style ?? ""}`), svg: shape("svg", { height: track.height }), count: element("div", "count") });
    track.row.style.height = `${track.height + (track.row.matches(".ruled") ? 1 : 0)}px`;
    track.row.append(label, track.svg, track.count);
    this.tracksNode.append(track.row);
  }

  plot() { return this.backdropNode.getBoundingClientRect(); }
  width() { return Math.max(50, this.plot().width); }
  shown() { return this.tracks.filter((track) => !track.row.hidden); }
  timeAt(event) { return clamp(this.view.time(event.clientX - this.plot().left), this.from, this.to); }

  drawSoon() { this.frame ||= requestAnimationFrame(() => this.draw()); }

  paint(track) {
    if (track.painted === this.view) return;
    const pen = new Pen(this.view, track.layers ?? ["area", "bars dim"]);
    Object.assign(track, { painted: this.view, items: track.draw(pen, this.view).sort((a, b) => a.from - b.from) });
    pen.finish(track.svg);
  }

  // Lanes far off screen are drawn only when scrolled to, so that hundreds of pods do not slow the page.
  paintNearScreen() {
    const near = (track) => Math.abs(track.row.getBoundingClientRect().top - innerHeight / 2) < innerHeight / 2 + 500;
    this.shown().filter((track, i) => i < FEW_ROWS || near(track)).forEach((track) => this.paint(track));
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = 0;
    const view = (this.view = new View(this.from, this.to, this.width(), this.cause));
    this.paintNearScreen();
    for (const track of this.tracks) {
      const note = track.note?.(view) ?? "";
      if (note !== track.count.textContent) track.count.textContent = note;
    }
    const pen = new Pen(view), tall = sum(this.tracks, (track) => track.height + 1);
    for (const phase of this.data.phases.slice(1)) pen.path("boundary", `M${view.x(phase.from)} 0v${tall}`);
    for (const gap of this.data.blind ?? []) pen.box("blind", gap, 0, tall);
    pen.finish(this.backdropNode);

    const drops = dropCount(this.data.marks), lit = litCount(view, this.data.marks);
    const which = this.cause ? `${this.cause}: ${number(lit)} of ` : "";
    this.section.querySelector("output").textContent = `${clock(this.from)} to ${clock(this.to)} · ${which}${counted(drops, "drop")} in all`;
    this.pointAt(null);
  }

  show(from, to) {
    const length = Math.min(Math.max(to - from, NARROWEST), this.data.to - this.data.from);
    this.from = clamp((from + to - length) / 2, this.data.from, this.data.to - length);
    this.to = this.from + length;
    this.drawSoon();
  }

  zoom(factor, about = (this.from + this.to) / 2) {
    factor = Math.max(factor, NARROWEST / (this.to - this.from));
    this.show(about - (about - this.from) * factor, about + (this.to - about) * factor);
  }

  pan(share) { this.show(this.from + share * (this.to - this.from), this.to + share * (this.to - this.from)); }
  showAll() { this.show(this.data.from, this.data.to); }

  showDrops() {
    const marks = this.data.marks.filter((mark) => !this.view.dims(mark));
    const from = least(marks.map((mark) => mark.from)), to = greatest(marks.map((mark) => mark.to));
    const margin = Math.max(500, (to - from) / 20);
    this.show(from - margin, to + margin);
  }

  highlight(cause) {
    this.cause = cause;
    this.draw();
  }

  // nearest prefers a point within a few pixels to the span that it lies on.
  nearest(track, time, pixels) {
    this.paint(track);
    const away = (item) => Math.max(item.from - time, time - item.to, 0) / this.view.perPixel;
    const best = (items, reach) => items.filter((item) => away(item) <= reach).sort((a, b) => away(a) - away(b))[0];
    return best(track.items.filter((item) => item.point), 6) ?? best(track.items, pixels);
  }

  // pointAt outlines an item and shows its evidence. With no track, it clears both.
  pointAt(track, item, scroll = false) {
    this.item = item;
    this.cursorNode.hidden = !item;
    const blocks = item ? item.explain() : track ? [[track.label, "Nothing in this stretch of time."]] : [];
    this.evidenceNode.replaceChildren(...blocks.flatMap((lines) => lines.map((line, i) => element("p", i ? "" : "head", line))));
    if (!track) return;
    const plot = this.plot(), frame = this.tracksNode.getBoundingClientRect(), margin = item?.point ? 7 : 1;
    const [left, right] = [item?.from ?? this.from, item?.to ?? this.from].map((time) => clamp(this.view.x(time), 0, plot.width));
    Object.assign(this.cursorNode.style, {
      left: `${plot.left - frame.left + left - margin}px`, width: `${right - left + 2 * margin}px`,
      top: `${track.row.getBoundingClientRect().top - frame.top}px`, height: `${track.height + 1}px`,
    });
    if (scroll) (item ? this.cursorNode : track.row).scrollIntoView({ block: "nearest" });
    const row = track.row.getBoundingClientRect(), box = this.evidenceNode.getBoundingClientRect();
    const below = row.bottom + box.height + 8 < innerHeight;
    // Later pods are below and to the right, so a tooltip on the left covers less.
    const middle = (left + right) / 2, start = middle > box.width ? middle - box.width : middle;
    Object.assign(this.evidenceNode.style, {
      left: `${clamp(plot.left + start, 0, Math.max(0, innerWidth - box.width - 20))}px`,
      top: `${below ? row.bottom + 6 : Math.max(0, row.top - box.height - 6)}px`,
    });
  }

  // select moves the keyboard selection. It is stored as a track and a time, so that it survives a redraw.
  select(track, item = track && this.nearest(track, this.at ?? this.from, Infinity)) {
    this.current?.row.classList.remove("current");
    this.current = track;
    track?.row.classList.add("current");
    this.pointAt(track, item, true);
  }

  moveDown(by) {
    const shown = this.shown();
    this.select(shown[clamp(shown.indexOf(this.current) + by, 0, shown.length - 1)]);
  }

  moveRight(by) {
    const track = this.current ?? this.tracks[0];
    this.paint(track);
    const item = track.items[clamp(track.items.indexOf(this.item) + by, 0, track.items.length - 1)];
    if (item) this.at = (Math.max(item.from, this.from) + Math.min(item.to, this.to)) / 2;
    this.select(track, item);
  }

  press(event) {
    const about = this.at > this.from && this.at < this.to ? this.at : undefined;
    const thenDraw = (change) => () => { change(); this.draw(); this.select(this.current); };
    const across = (by) => (event.shiftKey ? thenDraw(() => this.pan(by / 4)) : () => this.moveRight(by));
    const zoomIn = thenDraw(() => this.zoom(0.5, about));
    const action = {
      ArrowLeft: across(-1), ArrowRight: across(1), Home: () => this.moveRight(-Infinity), End: () => this.moveRight(Infinity),
      ArrowUp: () => this.moveDown(-1), ArrowDown: () => this.moveDown(1), PageUp: () => this.moveDown(-20), PageDown: () => this.moveDown(20),
      "+": zoomIn, "=": zoomIn, "-": thenDraw(() => this.zoom(2, about)), 0: thenDraw(() => this.showAll()), Escape: () => this.select(null),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  hover(event) {
    if (this.drag && Math.abs(event.clientX - this.drag.x) > 4) {
      const [left, right] = [this.drag.time, this.timeAt(event)].map((time) => this.view.x(time)).sort((a, b) => a - b);
      const offset = this.plot().left - this.tracksNode.getBoundingClientRect().left;
      Object.assign(this.brushNode.style, { left: `${offset + left}px`, width: `${right - left}px` });
      this.brushNode.hidden = false;
      this.tracksNode.setPointerCapture(event.pointerId);
      return this.pointAt(null);
    }
    const track = this.tracks.find((track) => track.svg.contains(event.target));
    const item = track && this.nearest(track, this.timeAt(event), 4);
    if (item !== this.item) this.pointAt(item && track, item);
  }

  release(event) {
    const dragged = !this.brushNode.hidden && event.type === "pointerup";
    if (dragged) this.show(...[this.drag.time, this.timeAt(event)].sort((a, b) => a - b));
    this.drag = null;
    this.brushNode.hidden = true;
  }

  // The wheel with no modifier key still scrolls the page.
  wheel(event) {
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100), this.timeAt(event));
    else if (sideways) this.pan((event.deltaX || event.deltaY) / this.view.width);
    else return this.pointAt(null);
    event.preventDefault();
  }

  listen() {
    const handlers = {
      keydown: (event) => this.press(event), wheel: (event) => this.wheel(event), dblclick: () => this.showAll(),
      focus: () => this.tracksNode.matches(":focus-visible") && this.select(this.tracks[0]), blur: () => this.select(null),
      pointerdown: (event) => { this.hover(event); this.drag = event.button === 0 && { x: event.clientX, time: this.timeAt(event) }; },
      pointermove: (event) => this.hover(event), pointerup: (event) => this.release(event), pointercancel: (event) => this.release(event),
      pointerleave: (event) => { this.release(event); if (event.pointerType !== "touch") this.pointAt(null); },
    };
    for (const [type, handler] of Object.entries(handlers)) this.tracksNode.addEventListener(type, handler, { passive: false });
    const buttons = { in: () => this.zoom(0.5), out: () => this.zoom(2), drops: () => this.showDrops(), all: () => this.showAll() };
    for (const button of this.section.querySelectorAll("[data-do]")) button.addEventListener("click", buttons[button.dataset.do]);
    this.section.querySelector("input").addEventListener("change", (event) => {
      for (const track of this.tracks) track.row.hidden = event.target.checked && Boolean(track.quiet);
      this.draw();
    });
  }
}
