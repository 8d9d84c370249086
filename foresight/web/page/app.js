import { curves } from "./curves.js";
import { h, note } from "./dom.js";
import { evaluation } from "./evaluation.js";
import { games } from "./games.js";
import { play } from "./play.js";
import { replay } from "./replay.js";
import { stages } from "./stages.js";
import { api, complain, link, place } from "./state.js";

const TABS = { stages, curves, evaluation, games, play };
const LIVE_TABS = ["stages", "curves"];
const REFRESH_MS = 5000;
const byId = (id) => document.getElementById(id);
let latest = 0;
let shown = "";

async function show({ refreshing = false } = {}) {
  const turn = ++latest;
  try {
    const overview = await api("runs");
    const here = place();
    const run = overview.runs.find((its) => its.name === here.run) ?? overview.runs[0];
    const tabs = Object.keys(TABS).filter((name) => name !== "play" || overview.playable);
    const tab = tabs.includes(here.tab) ? here.tab : "stages";
    const busy = overview.runs.some((its) => its.stages.some((stage) => stage.state === "running"));
    const facts = JSON.stringify(overview);
    if (refreshing && facts === shown && !(busy && tab === "curves")) return;
    const view = tab === "games" && here.game ? replay : TABS[tab];
    const content = run || tab === "play" ? await view({ run, overview, here }) : note("There are no runs in this folder yet.");
    if (turn !== latest) return;
    const focused = document.activeElement.id;
    shown = facts;
    frame(overview, run, tabs, tab);
    byId("view").replaceChildren(content);
    (document.querySelector("[data-focus]") ?? byId(focused))?.focus({ preventScroll: true });
    complain(null);
  } catch (error) {
    if (error.status === 401) byId("view").replaceChildren(tokenForm());
    complain(error);
  }
}

function frame(overview, run, tabs, tab) {
  const name = tab === "play" ? "Play" : (run?.name ?? overview.folder);
  document.title = `${name} · Foresight`;
  byId("title").textContent = name;
  byId("runs").replaceChildren(...overview.runs.map((its, i) =>
    h("a", { id: `run-${i}`, href: link({ run: its.name, tab: tab === "play" ? null : tab }), "aria-current": its === run && "page" },
      its.name, its.stages.some((stage) => stage.state === "running") && h("span", { class: "badge running" }, "running"))));
  byId("tabs").replaceChildren(...tabs.map((its) =>
    h("a", { id: `tab-${its}`, href: link({ run: run?.name, tab: its }), "aria-current": its === tab && "page" },
      its[0].toUpperCase() + its.slice(1))));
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

function setTheme(theme) {
  document.documentElement.style.colorScheme = theme;
  localStorage.setItem("theme", theme);
}

setTheme(localStorage.getItem("theme") ?? "");
byId("theme").addEventListener("click", () => {
  const dark = localStorage.getItem("theme") || (matchMedia("(prefers-color-scheme: dark)").matches && "dark");
  setTheme(dark === "dark" ? "light" : "dark");
});
addEventListener("hashchange", () => show());
setInterval(() => {
  const live = LIVE_TABS.includes(place().tab ?? "stages") && !document.querySelector("details[open], #token");
  if (live && !document.hidden) show({ refreshing: true });
}, REFRESH_MS);
show();
