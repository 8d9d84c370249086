import { colour, h, note, short, svg, unique, within } from "./dom.js";
import { api, go } from "./state.js";

const FIRST = ["reward", "validation_reward", "cross_entropy", "kl", "entropy", "advantage_size", "foresight_size"];
const SMOOTH_FROM = 30; // points
const BOX = { width: 380, height: 190, left: 52, right: 14, top: 10, bottom: 24 };

export async function curves({ run, overview, here }) {
  const logged = (its) => its.stages.filter((stage) => stage.curves && (stage.kind !== "update" || stage.state !== "done"));
  const reinforced = logged(run).filter((stage) => ["train", "online", "update"].includes(stage.kind));
  const chosen = here.show ? JSON.parse(here.show) : (reinforced.length ? reinforced : logged(run)).map((stage) => stage.name);
  const lines = await Promise.all(chosen.map(async (stage, i) =>
    ({ name: within(run.name, stage), colour: colour(i), metrics: await api("curves", { stage }) })));
  const rank = (metric) => (FIRST.includes(metric) ? FIRST.indexOf(metric) : FIRST.length);
  const metrics = unique(lines.flatMap((line) => Object.keys(line.metrics))).sort((a, b) => rank(a) - rank(b));

  const chip = ({ name }) => {
    const on = chosen.includes(name);
    const onchange = () => go({ show: JSON.stringify(on ? chosen.filter((its) => its !== name) : [...chosen, name]) });
    return h("label", { class: "chip", style: on ? { "--colour": colour(chosen.indexOf(name)) } : {} },
      h("input", { type: "checkbox", id: `show-${name}`, checked: on, onchange }), within(run.name, name));
  };
  const others = overview.runs.filter((its) => its !== run).flatMap(logged);
  const near = unique([...logged(run).map((stage) => stage.name), ...chosen]).map((name) => ({ name }));
  const far = others.filter((stage) => !chosen.includes(stage.name));
  return h("div", {},
    h("div", { class: "bar" }, near.map(chip)),
    far.length > 0 && h("details", {}, h("summary", {}, "Compare with other runs"), h("div", { class: "bar" }, far.map(chip))),
    metrics.length ? h("div", { class: "grid" }, metrics.map((metric) => chart(metric, lines))) : note("No curves are chosen, or none has a step yet."));
}

function chart(metric, lines) {
  const drawn = lines.filter((line) => line.metrics[metric]).map((line) => ({ ...line, raw: line.metrics[metric], points: smoothed(line.metrics[metric]) }));
  const all = drawn.flatMap((line) => line.raw);
  const x = axis(all.map(([step]) => step), BOX.left, BOX.width - BOX.right);
  const y = axis(all.map(([, value]) => value), BOX.height - BOX.bottom, BOX.top);
  const last = drawn.map((line) => `${line.name} ends at ${short(line.points.at(-1)[1])}`).join(", ");
  const path = (points, kind) => svg("polyline", { class: kind, points: points.map(([step, value]) => `${x.at(step)},${y.at(value)}`).join(" ") });
  return h("figure", { class: "card" },
    h("figcaption", {}, metric.replaceAll("_", " "),
      h("span", { class: "ends" }, drawn.map((line) => h("span", { style: { color: line.colour }, title: line.name }, short(line.points.at(-1)[1]))))),
    svg("svg", { viewBox: `0 0 ${BOX.width} ${BOX.height}`, role: "img", "aria-label": `${metric} by step: ${last}` },
      y.ticks.map((tick) => [
        svg("line", { x1: BOX.left, x2: BOX.width - BOX.right, y1: y.at(tick), y2: y.at(tick) }),
        svg("text", { x: BOX.left - 6, y: y.at(tick) + 4, "text-anchor": "end" }, short(tick))]),
      x.ticks.filter(Number.isInteger).map((tick) => svg("text", { x: x.at(tick), y: BOX.height - 6, "text-anchor": "middle" }, String(tick))),
      drawn.map((line) => svg("g", { style: { color: line.colour } }, svg("title", {}, line.name),
        line.raw.length >= SMOOTH_FROM && path(line.raw, "raw"), path(line.points),
        line.points.length < 16 && line.points.map(([step, value]) => svg("circle", { cx: x.at(step), cy: y.at(value), r: 2.5 }))))));
}

// Each point becomes the mean of the tenth of the curve around it.
function smoothed(points) {
  const reach = points.length < SMOOTH_FROM ? 0 : Math.round(points.length / 20);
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
  return { ticks, at: (value) => from + ((value - low) / (high - low)) * (to - from) };
}
