import { chart } from "./charts.js";
import { colour, h, note, problem, select, unique, within, words } from "./dom.js";
import { api, go } from "./state.js";

const FIRST = ["reward", "validation_reward", "cross_entropy", "kl", "entropy", "invalid_share", "advantage_size", "foresight_size"];
const MOST_STAGES = 8; // that show without being asked for
const X_AXES = ["step", "generated_tokens"];

export const logged = (run) => run.stages.filter((stage) => stage.curves && (stage.kind !== "update" || stage.state !== "done"));

export async function curves({ run, overview, here }) {
  const reinforced = logged(run).filter((stage) => ["train", "online", "update"].includes(stage.kind));
  const chosen = here.show ? JSON.parse(here.show) : (reinforced.length ? reinforced : logged(run)).slice(0, MOST_STAGES).map((stage) => stage.name);
  // A stage's look follows from its place among all that could be chosen, so that it stays as others come and go.
  const known = unique([...[...reinforced, ...logged(run), ...overview.runs.flatMap(logged)].map((stage) => stage.name), ...chosen]);
  const x = X_AXES.includes(here.x) ? here.x : "step";
  const lines = await linesOf(chosen.map((stage) => ({ stage, name: within(run.name, stage), index: known.indexOf(stage) })), x);
  const metrics = metricsOf(lines);
  const shown = here.metrics ? JSON.parse(here.metrics) : metrics.filter((metric) => FIRST.includes(metric));

  const chip = (key, list, name, label, style = {}) => {
    const on = list.includes(name);
    const onchange = () => go({ [key]: JSON.stringify(on ? list.filter((its) => its !== name) : [...list, name]) });
    return h("label", { class: "chip", style: on ? style : {} }, h("input", { type: "checkbox", id: `${key}-${name}`, checked: on, onchange }), label);
  };
  const stageChip = (name) => chip("show", chosen, name, within(run.name, name), { "--colour": colour(known.indexOf(name)) });
  const near = unique([...logged(run).slice(0, MOST_STAGES).map((stage) => stage.name), ...chosen]);
  const far = known.filter((name) => !near.includes(name));
  const more = (id, title, chips) => chips.length > 0 &&
    h("details", { id }, h("summary", { id: `${id}-title` }, title), h("div", { class: "bar" }, chips));
  return h("div", {},
    h("div", { class: "bar" }, select("X axis", "x", X_AXES.map((its) => [its, words(its)]), x, (its) => go({ x: its })), near.map(stageChip)),
    more("others", "Compare with other stages and runs", far.map(stageChip)),
    more("metrics", `Choose among ${metrics.length} metrics`, metrics.map((metric) => chip("metrics", shown, metric, words(metric)))),
    charts(lines, metrics.filter((metric) => shown.includes(metric)), x));
}

// A stage that cannot be read has a `problem`, and costs no other its curves.
export const linesOf = (stages, x) => Promise.all(stages.map((line) =>
  api("curves", { stage: line.stage, x }).then((metrics) => ({ ...line, metrics }), (error) => ({ ...line, metrics: {}, problem: error.message }))));

export function metricsOf(lines) {
  const rank = (metric) => (FIRST.includes(metric) ? FIRST.indexOf(metric) : FIRST.length);
  return unique(lines.flatMap((line) => Object.keys(line.metrics))).sort((a, b) => rank(a) - rank(b));
}

export function charts(lines, metrics, x) {
  const having = (metric) => lines.filter((line) => line.metrics[metric]).map((line) => ({ ...line, points: line.metrics[metric] }));
  const absent = lines.filter((line) => !line.problem && !Object.keys(line.metrics).length);
  return [
    lines.filter((line) => line.problem).map((line) => problem(`${line.name}: ${line.problem}`)),
    absent.map((line) => note(`${line.name} has logged no ${words(x)}.`)),
    metrics.length ? h("div", { class: "grid" }, metrics.map((metric) => chart(metric, x, having(metric)))) : note("There is no curve to show."),
  ];
}
