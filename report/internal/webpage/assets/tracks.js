
// A track is one row. Its draw function returns the items that can be pointed at: each has a span of
// time, and explain, which gives blocks of lines with a heading first. A point wins over a span under it.
// Its note function gives the figure at the end of the row.

function drawBands(pen, view, spans, height, noun) {
  return spans.filter((span) => view.shows(span)).map((span) => {
    pen.box("band", span, 1, height);
    pen.caption(span, height - 4, span.name);
    return { ...span, explain: () => [[`${span.name} ${noun}`, `${duration(span.to - span.from)}, ${during(span.from, span.to)}`]] };
  });
}

function phaseTrack(data) {
  return {
    label: "Phase", style: "pinned", height: 38,
    draw(pen, view) {
      const rough = 90 * view.perPixel, power = 10 ** Math.floor(Math.log10(rough));
      const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
      for (let i = Math.ceil(view.from / step); i * step <= view.to; i++) {
        const x = view.x(i * step);
        pen.path("boundary", `M${x} 20v16`);
        if (x < view.width - 45) pen.text("tick", x + 3, 33, `${+((i * step) / 1000).toFixed(4)} s`);
      }
      return drawBands(pen, view, data.phases, 18, "phase");
    },
  };
}

function stepTrack(data) {
  return { label: "Canary step", height: 20, draw: (pen, view) => drawBands(pen, view, data.steps, 18, "step") };
}

function blindTrack(data) {
  const why = "Load went on, but what pods did then is timed less exactly.";
  return {
    label: "Watch blind", style: "ruled", height: 18,
    draw: (pen, view) => data.blind.filter((gap) => view.shows(gap)).map((gap) => {
      pen.box("gap", gap, 3, 12);
      return { ...gap, explain: () => [[`The watch was blind ${during(gap.from, gap.to)}`, why]] };
    }),
  };
}

function trafficBins(data, view) {
  const { step, sent, ok, mean, slowest } = data.traffic;
  const each = Math.round(view.widen(step, 3) / step), bins = [];
  for (let first = each * Math.floor(view.from / step / each); first < sent.length && first * step < view.to; first += each) {
    const bin = { from: Math.max(data.from, first * step), to: Math.min(data.to, (first + each) * step), sent: 0, ok: 0, total: 0, slowest: 0 };
    for (let i = first; i < Math.min(first + each, sent.length); i++) {
      bin.sent += sent[i];
      bin.ok += ok[i];
      bin.total += mean[i] * ok[i];
      bin.slowest = Math.max(bin.slowest, slowest[i]);
    }
    // A partial step at either end of the run has too few requests to give a rate, so it is merged with its neighbour.
    const last = bins.at(-1), sliver = (some) => some.to - some.from < step / 2;
    if (last && (sliver(last) || sliver(bin))) {
      for (const part of ["sent", "ok", "total"]) last[part] += bin[part];
      Object.assign(last, { to: bin.to, slowest: Math.max(last.slowest, bin.slowest) });
    } else {
      bins.push(bin);
    }
  }
  return bins.filter((bin) => bin.to > bin.from).map((bin) => ({ ...bin, seconds: (bin.to - bin.from) / 1000 }));
}

function rateTrack(data) {
  const peak = (bins) => Math.max(0, ...bins.map((bin) => bin.sent / bin.seconds));
  return {
    label: "Requests a second", hint: "dropped on top", style: "ruled", height: 44,
    note: (view) => `peak ${number(Math.round(peak(trafficBins(data, view))))}`,
    draw(pen, view) {
      const bins = trafficBins(data, view), top = peak(bins) || 1;
      return bins.map((bin, i) => {
        const [good, all] = [bin.ok, bin.sent].map((count) => (40 * count) / bin.seconds / top);
        pen.box("area", bin, 44 - good, good);
        pen.path("line", `${i ? "L" : "M"}${view.x(bin.from)} ${44 - all}H${view.x(bin.to)}`);
        if (all > good) pen.box(view.cause ? "lost dim" : "lost", bin, 44 - all, all - good);
        return { ...bin, explain: () => [[`${counted(bin.sent, "request")} sent ${during(bin.from, bin.to)}`,
          `${number(bin.ok)} good, ${number(bin.sent - bin.ok)} dropped`]] };
      });
    },
  };
}

function latencyTrack(data) {
  const binsIn = (view) => trafficBins(data, view).filter((bin) => bin.ok);
  const peak = (bins) => Math.max(0.1, ...bins.map((bin) => bin.slowest));
  return {
    label: "Latency", hint: "mean and slowest", style: "ruled", height: 44,
    note: (view) => (binsIn(view).length ? `peak ${duration(peak(binsIn(view)))}` : "none"),
    draw(pen, view) {
      const bins = binsIn(view), top = peak(bins);
      return bins.map((bin, i) => {
        const mean = bin.total / bin.ok, height = (40 * bin.slowest) / top, joined = i > 0 && bin.from - bins[i - 1].to < 0.01;
        pen.box("area", bin, 44 - height, height);
        pen.path("line", `${joined ? "L" : "M"}${view.x(bin.from)} ${44 - (40 * mean) / top}H${view.x(bin.to)}`);
        return { ...bin, explain: () => [[`Mean ${duration(mean)}, slowest ${duration(bin.slowest)}`,
          `Of ${counted(bin.ok, "good request")} sent ${during(bin.from, bin.to)}`]] };
      });
    },
  };
}

function readyTrack(data) {
  const steps = data.ready.map(([from, count], i) => ({ from: Math.max(from, data.from), to: data.ready[i + 1]?.[0] ?? data.to, count }))
    .filter((step) => step.to > step.from);
  const counts = steps.map((step) => step.count), most = greatest(counts), fewest = least(counts);
  return {
    label: "Ready endpoints", style: "ruled", height: 44,
    note: () => (fewest < most ? `${fewest}–${most}` : `${Math.max(0, most)}`),
    draw: (pen, view) => steps.filter((step) => view.shows(step)).map((step, i) => {
      const y = 43 - (38 * step.count) / Math.max(1, most);
      pen.box(step.count ? "area" : "lost", step, step.count ? y : 40, step.count ? 44 - y : 4);
      pen.path("line", `${i ? "L" : "M"}${view.x(step.from)} ${y}H${view.x(step.to)}`);
      pen.caption(step, 37, step.count ? `${step.count}` : "none");
      return { ...step, explain: () => [[counted(step.count, "ready endpoint"), during(step.from, step.to)]] };
    }),
  };
}

const dropCount = (marks) => sum(marks, (mark) => mark.count);
const litCount = (view, marks) => sum(marks, (mark) => (view.dims(mark) ? 0 : mark.count));

// Each error has its own row, on a shared scale, so the reader need not tell colours apart.
function errorTracks(data) {
  const mostRows = 6;
  const errors = [...groupBy(data.marks, (mark) => mark.kind.error)].sort((a, b) => dropCount(b[1]) - dropCount(a[1]));
  if (errors.length > mostRows) {
    const rest = errors.splice(mostRows - 1);
    errors.push([`${rest.length} other errors`, rest.flatMap(([, marks]) => marks)]);
  }
  if (errors.length === 0) return [{ label: "Drops", style: "ruled", height: 20, note: () => "none", draw: () => [] }];

  let shared = {};
  const binsIn = (view) => {
    if (shared.view === view) return shared;
    const step = view.widen(data.markStep, 4);
    const rows = errors.map(([, marks]) => [...groupBy(marks, (mark) => Math.floor(mark.from / step))]
      .map(([i, marks]) => ({ from: i * step, to: (i + 1) * step, marks })).filter((bin) => view.shows(bin)));
    return (shared = { view, rows, top: greatest(rows.flat().map((bin) => dropCount(bin.marks))) });
  };
  return errors.map(([error, marks], row) => ({
    label: error, hint: "drops", style: "ruled drops", height: 30,
    note: (view) => number(litCount(view, marks)),
    draw(pen, view) {
      const { rows, top } = binsIn(view);
      return rows[row].map((bin) => {
        for (const [style, count] of [["bars dim", view.cause ? dropCount(bin.marks) : 0], ["bars", litCount(view, bin.marks)]]) {
          const height = Math.max(2, (27 * count) / top);
          if (count) pen.box(style, bin, 30 - height, height, 1);
        }
        return { ...bin, explain: () => explainDrops(data, bin.marks) };
      });
    },
  }));
}

function tracksOf(data) {
  return [
    phaseTrack(data), data.steps && stepTrack(data), rateTrack(data), latencyTrack(data), ...errorTracks(data),
    data.ready && readyTrack(data), data.blind && blindTrack(data), ...laneTracks(data),
  ].filter(Boolean);
}
