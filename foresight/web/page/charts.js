// Line charts, and plots of means with their intervals.

import { colour, h, put, short, svg, words } from "./dom.js";

const SMOOTH_FROM = 30; // points
const BOX = { width: 380, height: 210, right: 22, top: 10, bottom: 42 };
const DASHES = ["none", "7 4", "2 3", "9 3 2 3", "4 2"]; // five, so that with eight colours no two of 40 lines look alike
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

const views = new Map(); // by chart, its zoom and its scale, which outlast a refresh

// Each of the `lines` has a `name`, an `index` that chooses its look, and `points` as [x, y] or [x, y, low, high].
export function chart(title, xLabel, lines) {
  const key = `${title}-by-${xLabel}`;
  const view = views.get(key) ?? views.set(key, { log: false, range: null }).get(key);
  const drawn = lines.map((line) => ({ ...line, bold: line.points[0].length > 2 ? line.points : smoothed(line.points) }));
  const canLog = lines.every((line) => line.points.flatMap(extent).every((value) => value > 0));
  const [box, whole] = [h("div"), h("button", { class: "quiet", onclick: () => zoom(null) }, "Zoom out")];
  const log = h("input", { type: "checkbox", id: `log-${key}`, checked: view.log && canLog, onchange: () => {
    view.log = log.checked;
    zoom(view.range);
  } });
  function zoom(range) {
    const within = (points) => points.filter(([at]) => !range || (range[0] <= at && at <= range[1]));
    const parts = drawn.filter((line) => within(line.points).length).map((line) => ({ ...line, points: within(line.points), bold: within(line.bold) }));
    if (range && !parts.some((line) => line.points.length > 1)) return box.firstChild || zoom(null);
    [view.range, whole.hidden] = [range, !range];
    put(box, plot(`${title} by ${xLabel}: ${drawn.map((line) => `${line.name} ends at ${last(line)}`).join(", ")}`, xLabel, parts, log.checked, zoom));
  }
  zoom(view.range);
  return h("figure", { class: "card chart" },
    h("div", { class: "bar spread" }, h("figcaption", {}, words(title)), h("span", { class: "links" }, whole, canLog && h("label", { class: "note" }, log, "log"))), box,
    h("ul", { class: "legend" }, drawn.map((line) => h("li", {},
      svg("svg", { ...look(line), "aria-hidden": "true" }, svg("polyline", { points: "0,4 26,4" })), `${line.name} `, h("b", {}, last(line))))));
}

const extent = ([, value, low, high]) => [low ?? value, high ?? value];
const look = (line) => ({ style: { color: colour(line.index) }, "stroke-dasharray": DASHES[line.index % DASHES.length] });
const last = (line) => short(line.bold.at(-1)[1]);

// Dragging across it calls `zoom` with that range of x.
function plot(label, xLabel, lines, isLog, zoom) {
  const all = lines.flatMap((line) => line.points);
  const y = (isLog ? logAxis : axis)(all.flatMap(extent), BOX.height - BOX.bottom, BOX.top);
  const left = 12 + 7 * Math.max(...y.ticks.map((tick) => y.label(tick).length));
  const x = axis(all.map(([at]) => at), left, BOX.width - BOX.right);
  const places = (points, column = 1) => points.map((point) => `${x.at(point[0])},${y.at(point[column])}`).join(" ");
  const chosen = svg("rect", { y: BOX.top, height: BOX.height - BOX.bottom - BOX.top, width: 0 });
  const across = (event) => new DOMPoint(event.clientX).matrixTransform(event.currentTarget.getScreenCTM().inverse()).x;
  let from = null;
  const dragged = (event) => [from, across(event)].sort((a, b) => a - b);
  const mark = ([start, end]) => Object.entries({ x: start, width: end - start }).forEach((rule) => chosen.setAttribute(...rule));
  const drag = {
    onpointerdown: (event) => {
      from = across(event);
      event.currentTarget.setPointerCapture(event.pointerId);
    },
    onpointermove: (event) => from != null && mark(dragged(event)),
    onpointerup: (event) => from != null && zoom(dragged(event).map(x.from)),
    onlostpointercapture: () => {
      from = null;
      mark([0, 0]);
    },
  };
  return svg("svg", { viewBox: `0 0 ${BOX.width} ${BOX.height}`, role: "img", "aria-label": label, ...drag },
    y.ticks.map((tick) => [
      svg("line", { x1: left, x2: BOX.width - BOX.right, y1: y.at(tick), y2: y.at(tick) }),
      svg("text", { x: left - 6, y: y.at(tick) + 4, "text-anchor": "end" }, y.label(tick))]),
    x.ticks.filter(Number.isInteger).map((tick) => svg("text", { x: x.at(tick), y: BOX.height - 24, "text-anchor": "middle" }, compact.format(tick))),
    svg("text", { x: (left + BOX.width - BOX.right) / 2, y: BOX.height - 5, "text-anchor": "middle" }, words(xLabel)),
    lines.filter((line) => line.points[0][2] != null).map((line) =>
      svg("polygon", { ...look(line), points: `${places(line.points, 2)} ${places(line.points.toReversed(), 3)}` })),
    lines.map((line) => svg("g", look(line), svg("title", {}, line.name),
      line.bold.some((point, i) => point !== line.points[i]) && svg("polyline", { class: "raw", points: places(line.points) }),
      svg("polyline", { points: places(line.bold) }),
      line.bold.length < 16 && line.bold.map(([at, value]) => svg("circle", { cx: x.at(at), cy: y.at(value), r: 2.5 })))),
    chosen);
}

// Each of the `groups` is [title, rows], and a row has a `label`, `mean`, `low`, `high`, `text` and perhaps its seeds' `values`.
// Differences are drawn around a line at 0, and stand out where their interval leaves it out. Their `goal` says which side is good.
export function forest(title, groups, { differences }) {
  const rows = groups.flatMap(([, its]) => its);
  const x = axis([...(differences ? [0] : []), ...rows.flatMap((row) => [row.mean, row.low ?? row.mean, row.high ?? row.mean, ...(row.values ?? [])])], 4, 96);
  const at = (value) => `${x.at(value)}%`;
  const tone = ({ goal, low, high }) => differences && (low > 0 || high < 0) && (!goal ? "clear" : low > 0 === (goal === "higher") ? "good" : "bad");
  return h("figure", { class: "card" }, h("figcaption", {}, title),
    h("div", { class: "forest" }, groups.map(([name, its]) => [
      name !== "" && h("h3", {}, name),
      its.map((row) => [
        h("span", {}, row.label),
        svg("svg", { class: tone(row), "aria-hidden": "true" },
          differences && svg("line", { class: "zero", x1: at(0), x2: at(0), y1: 0, y2: 24 }),
          row.values?.map((value) => svg("circle", { cx: at(value), cy: 19, r: 1.6, opacity: 0.5 })),
          row.low != null && svg("line", { x1: at(row.low), x2: at(row.high), y1: 12, y2: 12 }),
          svg("circle", { cx: at(row.mean), cy: 12, r: 4 })),
        h("span", { class: tone(row) }, row.text)])])));
}

// Each point becomes the mean of the tenth of the curve around it.
function smoothed(points) {
  if (points.length < SMOOTH_FROM) return points;
  const reach = Math.round(points.length / 20);
  return points.map(([step], i) => {
    const near = points.slice(Math.max(0, i - reach), i + reach + 1);
    return [step, near.reduce((sum, [, value]) => sum + value, 0) / near.length];
  });
}

// A linear scale, with ticks at round numbers.
function axis(values, from, to) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (high - low <= 1e-9 * Math.abs(high)) [low, high] = [low - (Math.abs(low) || 1) / 2, high + (Math.abs(high) || 1) / 2];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const gap = unit * [1, 2, 5, 10].find((factor) => factor * unit >= (high - low) / 5);
  const first = Math.ceil(low / gap);
  const ticks = Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, i) => (first + i) * gap);
  const stretch = (to - from) / (high - low);
  return { ticks, label: (tick) => String(Number(tick.toPrecision(10))), at: (value) => from + (value - low) * stretch, from: (place) => low + (place - from) / stretch };
}

// Its ticks are powers of ten, or round numbers where it spans too few of those.
function logAxis(values, from, to) {
  const [exponents, linear] = [axis(values.map(Math.log10), from, to), axis(values, from, to)];
  const powers = exponents.ticks.filter((tick) => Math.abs(tick - Math.round(tick)) < 1e-9).map((tick) => 10 ** Math.round(tick));
  const ticks = powers.length > 1 ? powers : linear.ticks.filter((tick) => tick >= Math.min(...values) && tick <= Math.max(...values));
  return { ticks: ticks.length ? ticks : values.slice(0, 1), label: short, at: (value) => exponents.at(Math.log10(value)) };
}
