// The runs that were launched from the page: the queue, and one run's log, progress and curves.

import { charts, linesOf, logged, metricsOf } from "./curves.js";
import { badge, h, note, problem, table, within } from "./dom.js";
import { api, complain, link } from "./state.js";

const CHARTS = 6;
const LEFT_AS = { running: "running", done: "done", stopped: "cut off", failed: "cut off" };

export async function queue({ overview, here }) {
  if (here.job) return watch(await api("launch/job", { job: here.job }), overview);
  const { jobs } = await api("launch/jobs");
  if (!jobs.length) return note("Nothing has been launched from the page yet.");
  return h("div", {}, note("Runs take turns. They go on when the page is closed or the viewer is stopped."),
    table(["Run", "State", "Command"], jobs.map(({ job, run, order, state, command }) => [
      h("a", { id: `job-${job}`, href: link({ tab: "queue", job }) }, `${Number(job)}. ${order.command} ${run}`),
      badge(state), h("td", { class: "opening", title: command }, command)])));
}

async function watch({ job, state, order, run: name, log, progress }, overview) {
  const run = overview.runs.find((its) => its.name === name);
  const goal = `${name}/${order.name || (order.command === "train" ? order.algo + (order.online ? "-online" : "") : order.command)}`;
  // Another run may have written to the same folder, so the stage must also be in the state that this one left.
  const own = (run ? logged(run) : []).filter((stage) => stage.state === LEFT_AS[state] && log.some(Boolean) && (state === "running" || stage.name === goal));
  const lines = await linesOf(own.map((stage, index) => ({ stage: stage.name, name: within(name, stage.name), index })), "step");
  const act = (path, label) => h("button", { id: "act", onclick: (event) => {
    event.target.disabled = true;
    api(`launch/${path}`, { job }, "POST").catch(complain);
  } }, label);
  const { stage, number, stages, done = 0, total } = progress;
  return h("div", { class: "stack" },
    h("p", {}, h("a", { id: "all-jobs", href: link({ tab: "queue" }) }, "All launched runs"), ` / ${Number(job)}. ${order.command} ${name} `, h("span", { id: "state" }, badge(state))),
    h("div", { class: "bar" },
      ["queued", "running"].includes(state) ? act("stop", "Stop") : state !== "done" && act("resume", "Resume"),
      h("p", { class: "links" },
        h("a", { id: "again", href: link({ tab: "launch", order: JSON.stringify(order) }) }, "Open in the form"),
        run && ["stages", "evaluation", "games"].map((tab) => h("a", { id: `its-${tab}`, href: link({ run: name, tab }) }, `Its ${tab}`)))),
    state === "failed" && problem(log.findLast((line) => line.startsWith("error: ")) ?? "It failed. The log says why."),
    state === "running" && h("label", {}, stage ? `Stage ${number} of ${stages}: ${stage}${total ? `, ${done} of ${total}` : ""}` : "Starting",
      h("progress", total ? { value: done, max: total } : {})),
    h("pre", { id: "log", class: "card", tabindex: 0, "aria-label": "Log" }, log.join("\n") || (state === "queued" ? "It is waiting for its turn." : "It has written nothing.")),
    lines.length > 0 && h("div", {}, charts(lines, metricsOf(lines).slice(0, CHARTS), "step")));
}
