
// A lane with drops has a strip for them above its bar, so that they do not cover it.
const BAR = 18, STRIP = 12;
const isSure = (kind) => kind.confidence === "exact" || kind.confidence === "likely";

function explainPod(data, kind) {
  const name = data.pods[kind.pod].name, rivals = (kind.rivals ?? []).map((index) => data.pods[index].name);
  if (isSure(kind)) return `Pod: ${name}, in its ${kind.podPhase} phase (${kind.confidence})`;
  const more = rivals.length > 4 ? ` or ${rivals.length - 4} more` : "";
  const doubt = rivals.length ? `, or else ${rivals.slice(0, 4).join(", ")}${more}` : "";
  return `Pod: ambiguous. Perhaps ${name}, in its ${kind.podPhase} phase${doubt}`;
}

function explainDrops(data, marks) {
  const mostBlocks = 3;
  const groups = [...groupBy(marks, (mark) => mark.kind)].sort((a, b) => dropCount(b[1]) - dropCount(a[1]));
  const blocks = groups.slice(0, mostBlocks).map(([kind, same]) => {
    const from = least(same.map((mark) => mark.from)), to = greatest(same.map((mark) => mark.to));
    return [
      `${number(dropCount(same))} × ${kind.error} ${during(from, to)}`,
      kind.event && `${relative(from, to, kind.eventAt ?? 0)} ${data.pods[kind.pod].name} ${kind.event}`,
      kind.cause && `Cause: ${kind.cause}${kind.alternatives ? ` (${kind.alternatives.join(", ")} may fit as well)` : ""}`,
      kind.pod >= 0 ? explainPod(data, kind) : kind.cause && "No pod can be named.",
      kind.example && `One such error said: ${kind.example}`,
    ].filter(Boolean);
  });
  const rest = sum(groups.slice(mostBlocks), ([, same]) => dropCount(same));
  return rest ? [...blocks, [`and ${counted(rest, "more drop")}`]] : blocks;
}

// Drops too close to tell apart share a diamond. Ambiguous drops never share one with the others.
function drawDrops(pen, view, data, marks) {
  const step = view.widen(data.markStep, 6);
  const styleOf = (mark) => (isSure(mark.kind) ? "sure" : "unsure") + (view.dims(mark) ? " dim" : "");
  return [...groupBy(marks.filter((mark) => view.shows(mark)), (mark) => Math.floor(mark.from / step)).values()].map((near) => {
    const from = least(near.map((mark) => mark.from)), to = greatest(near.map((mark) => mark.to));
    const styles = new Set(near.map(styleOf)), mixed = new Set(near.map((mark) => isSure(mark.kind))).size > 1;
    for (const style of styles) {
      const r = mixed ? 3.5 : 4.5, y = 8 + (mixed ? (style.startsWith("sure") ? -3.5 : 3.5) : 0);
      pen.path(style, `M${view.x((from + to) / 2)} ${y - r}l${r} ${r}l${-r} ${r}l${-r} ${-r}z`);
      if (view.x(to) - view.x(from) > 2 * r) pen.box(style.endsWith("dim") ? "bars dim" : "bars", { from, to }, y - 0.5, 1);
    }
    return { from, to, point: true, explain: () => explainDrops(data, near) };
  });
}

function drawWarnings(pen, view, data, owner, warnings = [], top = 0) {
  const step = view.widen(1, 6), placed = (warning) => clamp(warning.at, data.from, data.to);
  const shown = warnings.filter((warning) => view.shows({ from: placed(warning), to: placed(warning) }));
  return [...groupBy(shown, (warning) => Math.floor(placed(warning) / step)).values()].map((near) => {
    const at = placed(near[0]);
    pen.path("warning", `M${view.x(at)} ${top + 4}l4.5 9h-9z`);
    return { from: at, to: at, point: true, explain: () => near.map((warning) => [
      `${warning.reason} at ${clock(warning.at)}`, owner, warning.text, warning.later && `${counted(warning.later, "later warning")} left out`,
    ].filter(Boolean)) };
  });
}

function drawLife(pen, view, pod, top) {
  for (const routed of pod.routed ?? []) if (view.shows(routed)) pen.box("routed", routed, top + 14, 2);
  const deleted = pod.moments?.find((moment) => moment.text === "deleted");
  if (deleted) pen.path("deleted", `M${view.x(deleted.at) - 1} ${top + 1}h2v16h-2z`);
  return (pod.life ?? []).filter((phase) => view.shows(phase)).map((phase) => {
    const thin = phase.name === "starting" || phase.name === "exited";
    pen.box(phase.name, phase, top + (thin ? 6 : 3), thin ? 5 : 11);
    return { ...phase, explain: () => [
      [`${pod.name}: ${phase.name}`, `${duration(phase.to - phase.from)}, ${during(phase.from, phase.to)}`, pod.node && `On ${pod.node}`].filter(Boolean),
      ...(pod.moments ? [["Its life", ...pod.moments.map((moment) => `${clock(moment.at)}: ${moment.text}`)]] : []),
    ] };
  });
}

// laneNote gives "12+3?" for 12 drops that name the pod and 3 ambiguous ones, as the terminal does.
function laneNote(view, marks) {
  const lit = marks.filter((mark) => !view.dims(mark));
  const sure = dropCount(lit.filter((mark) => isSure(mark.kind))), doubted = dropCount(lit) - sure;
  return [sure && number(sure), doubted && `${number(doubted)}?`].filter(Boolean).join("+");
}

function laneTracks(data) {
  if (!data.pods) return [];
  const marksOf = groupBy(data.marks, (mark) => mark.kind.pod);
  const layers = ["starting", "just-ready", "serving", "pre-stop", "shutdown", "exited", "routed", "deleted", "warning",
    "bars dim", "bars", "unsure dim", "sure dim", "unsure", "sure"];
  const lanes = data.pods.map((pod, index) => {
    const marks = marksOf.get(index) ?? [], first = index === 0 || pod.new !== data.pods[index - 1].new;
    const top = marks.length ? STRIP : 0;
    return {
      label: pod.name, hint: pod.new ? "new" : "old", style: `lane${first || top ? " ruled" : ""}`, height: top + BAR, layers, quiet: marks.length === 0,
      note: (view) => laneNote(view, marks) || (pod.neverReady ? "never ready" : ""),
      draw: (pen, view) => [
        ...drawLife(pen, view, pod, top), ...drawWarnings(pen, view, data, pod.name, pod.warnings, top), ...drawDrops(pen, view, data, marks),
      ],
    };
  });
  const podless = marksOf.has(-1) && {
    label: "Drops with no pod", style: "lane ruled", height: BAR, layers,
    note: (view) => number(litCount(view, marksOf.get(-1))),
    draw: (pen, view) => drawDrops(pen, view, data, marksOf.get(-1)),
  };
  const workload = data.warnings && {
    label: "Workload warnings", style: "ruled", height: BAR, draw: (pen, view) => drawWarnings(pen, view, data, "", data.warnings),
  };
  return [workload, podless, ...lanes];
}
