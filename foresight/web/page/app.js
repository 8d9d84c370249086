import { curves } from "./curves.js";
import { badge, h, note, put, select } from "./dom.js";
import { evaluation } from "./evaluation.js";
import { evolution, searchesOf } from "./evolution.js";
import { games } from "./games.js";
import { queue } from "./jobs.js";
import { launch } from "./launch.js";
import { play } from "./play.js";
import { replay } from "./replay.js";
import { scenarios } from "./scenarios.js";
import { stages } from "./stages.js";
import { api, complain, link, place, remember } from "./state.js";
import { study } from "./study.js";

const OF_A_RUN = { stages, curves, evaluation, study, evolution, games, play };
const TOOLS = { launch, queue, scenarios };
const REFRESH_MS = { stages: 5000, curves: 5000, study: 5000, evolution: 5000, queue: 1500 };
const RETRY_MS = 2000;
const byId = (id) => document.getElementById(id);
const titled = (name) => name[0].toUpperCase() + name.slice(1);
const isRunning = (run) => run.stages.some((stage) => stage.state === "running");
let latest = 0;
let shown = "";
let timer;

async function show({ refreshing = false } = {}) {
  const turn = ++latest;
  clearTimeout(timer);
  byId("busy").hidden = refreshing;
  let wait;
  try {
    const overview = await api("runs");
    const run = await chosenRun(overview);
    const here = place();
    const optional = { play: overview.playable, study: run?.study, evolution: searchesOf(run).length };
    const tabs = Object.keys(OF_A_RUN).filter((name) => !(name in optional) || optional[name]);
    const tools = overview.launchable ? Object.keys(TOOLS) : [];
    const tab = [...tabs, ...tools].includes(here.tab) ? here.tab : (!run && tools[0]) || "stages";
    const facts = JSON.stringify(overview);
    if (refreshing && facts === shown && !["queue", "study"].includes(tab) && !overview.runs.some(isRunning)) return (wait = REFRESH_MS[tab]);
    const view = tab === "games" && here.id ? replay : (TOOLS[tab] ?? OF_A_RUN[tab]);
    const empty = !run && tab !== "play" && !TOOLS[tab];
    // The frame comes even if the view fails, so that there is a way on.
    const content = empty ? note("There are no runs in this folder yet.") : await view({ run, overview, here }).catch((error) => error);
    if (turn !== latest) return;
    const failed = content instanceof Error;
    keepingPlace(() => {
      frame(overview, run, tabs, tools, tab);
      put(byId("view"), !failed && content);
    });
    shown = failed ? "" : facts;
    complain(failed ? content : here.run && here.run !== run?.name && tab !== "play" && new Error(`There is no run ${here.run}.`));
    wait = failed && content.lost ? RETRY_MS : REFRESH_MS[tab];
  } catch (error) {
    if (error.status === 401) put(byId("view"), tokenForm());
    [shown, wait] = ["", error.status !== 401 && RETRY_MS];
    complain(error);
  } finally {
    if (turn === latest) byId("busy").hidden = true;
    if (turn === latest && wait) timer = setTimeout(refresh, wait);
  }
}

function refresh() {
  if (document.hidden || document.querySelector("select:focus, svg:active") || !getSelection().isCollapsed) timer = setTimeout(refresh, 1000);
  else show({ refreshing: true });
}

// The run goes into the address at once, so that the page stays with it when others appear.
async function chosenRun(overview) {
  const wanted = place().run ?? (overview.playable ? (await api("play")).run : null);
  const run = overview.runs.find((its) => its.name === wanted) ?? overview.runs[0];
  if (run && !place().run && run.stages[0].kind !== "data") remember({ run: wanted ?? run.name });
  return run;
}

// What was open, focused or scrolled stays so when the view is drawn again.
function keepingPlace(draw) {
  const open = [...document.querySelectorAll("details[open][id]")].map((details) => details.id);
  const [focused, log] = [document.activeElement.id, byId("log")];
  const logPlace = log && log.scrollTop + log.clientHeight < log.scrollHeight - 4 ? log.scrollTop : 1e9;
  draw();
  open.forEach((id) => byId(id)?.setAttribute("open", ""));
  byId("log")?.scrollTo(0, logPlace);
  (byId(focused) ?? document.querySelector("[data-focus]"))?.focus({ preventScroll: true });
}

function frame(overview, run, tabs, tools, tab) {
  const name = tab === "play" || TOOLS[tab] ? titled(tab) : (run?.name ?? overview.folder);
  const { show: lines, metrics, x } = place(); // the choice of curves, which outlasts a look at another tab
  const toRun = (its) => link({ run: its, tab: tab === "play" || TOOLS[tab] ? null : tab });
  const toTab = (its) => h("a", { id: `tab-${its}`, href: link({ run: run?.name, tab: its, show: lines, metrics, x }), "aria-current": its === tab && "page" }, titled(its));
  document.title = `${name} · Foresight`;
  byId("title").textContent = name;
  put(byId("runs"), overview.runs.map((its, i) =>
    h("a", { id: `run-${i}`, href: toRun(its.name), "aria-current": its === run && !TOOLS[tab] && "page" }, its.name, isRunning(its) && badge("running"))));
  const choices = [...(TOOLS[tab] ? [["", "Runs"]] : []), ...overview.runs.map((its) => [its.name, its.name])];
  put(byId("run-menu"), run && select("Run", "run", choices, TOOLS[tab] ? "" : run.name, (its) => (location.hash = toRun(its))));
  byId("run")?.setAttribute("aria-label", "Run");
  put(byId("tools"), tools.map(toTab));
  put(byId("tabs"), !TOOLS[tab] && tabs.map(toTab));
}

function tokenForm() {
  const input = h("input", { type: "password", id: "token", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value);
    show();
  };
  return h("form", { class: "bar", onsubmit }, h("label", { class: "field" }, h("span", {}, "Token"), input), h("button", {}, "Open"));
}

const applyTheme = () => (document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "");
applyTheme();
byId("theme").addEventListener("click", () => {
  const dark = localStorage.getItem("theme") || (matchMedia("(prefers-color-scheme: dark)").matches && "dark");
  localStorage.setItem("theme", dark === "dark" ? "light" : "dark");
  applyTheme();
});
const hasUnsavedEdits = () => document.querySelector("[data-unsaved]");
addEventListener("beforeunload", (event) => hasUnsavedEdits() && event.preventDefault());
addEventListener("hashchange", ({ oldURL }) =>
  (hasUnsavedEdits() && !confirm("Leave, and lose the changes that are not saved?") ? history.replaceState(null, "", oldURL) : show()));
show();
