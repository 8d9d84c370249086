// The form that starts a run. Its settings, their meanings and their choices all come from the server.

import { badge, debounced, field, h, note, problem, put, select, short, showBeside, words } from "./dom.js";
import { api, go, link, remember } from "./state.js";

const USUAL = { command: "train", model: "tiny", task: "RSA", algo: "fopo", preset: null, online: false, name: "", config: "", settings: {} };
const COMMANDS = [["train", "train"], ["sft", "SFT alone"], ["episodes", "play games"], ["eval", "evaluate"], ["demo", "every stage, PPO and FoPO"]];
const PRESETS = [["", "to suit the machine"], ...["smoke", "cpu", "gpu", "paper"].map((its) => [its, its])];

export async function launch({ here }) {
  const [offer, { saved }] = await Promise.all([api("launch"), api("scenarios")]);
  const order = { ...structuredClone(USUAL), ...JSON.parse(here.order ?? "{}") };
  const [status, command, plan, settings] = [h("div", { id: "check", role: "status" }), h("pre", { id: "command" }), h("div", { id: "plan", class: "stack" }), h("div")];
  const start = h("button", { id: "start", disabled: true, onclick: () => begin() }, "Start");
  const search = h("input", { type: "search", id: "find", placeholder: "such as steps", oninput: () => drawSettings() });
  const inputs = new Map(); // by setting. They are made once, so that typing is never interrupted
  let described = [];
  let planning = false;
  const editor = h("div", { class: "editor" });

  // An error goes beside the field that it begins with, or else beside the first setting that it names.
  function complain(error) {
    const field = error?.message.match(/^(model|task|algo|name|config): /)?.[1];
    const setting = Object.keys(order.settings).find((key) => error?.message.includes(key));
    showBeside(editor, field ? editor.querySelector(`#${field}`) : inputs.get(setting), error?.message);
    return error && problem(error.message);
  }
  function offerWhatApplies() {
    for (const id of ["algo", "online"]) editor.querySelector(`#${id}`).disabled = order.command !== "train";
    editor.querySelector("#name").disabled = order.command === "demo";
  }
  function changed() {
    offerWhatApplies();
    start.disabled = true;
    remember({ order: JSON.stringify(order) });
    checkSoon();
  }
  const checkSoon = debounced(check);
  async function check() {
    const asked = JSON.stringify(order);
    const found = await api("launch/check", order, "POST").catch((error) => ({ error }));
    if (asked !== JSON.stringify(order)) return;
    put(plan, !found.error && note("Working out the plan…"));
    command.textContent = found.command ?? "";
    start.disabled = Boolean(found.error);
    const keys = (list) => list.map((setting) => setting.key).join();
    const [before, now] = [described, found.settings ?? described];
    described = now;
    if (keys(before) !== keys(now) || !settings.firstChild) drawSettings();
    now.forEach((setting) => inputs.get(setting.key)?.setAttribute("placeholder", setting.value));
    put(status, complain(found.error));
    if (!found.error) planSoon();
  }
  // A plan takes the server some seconds, so only one is asked for at a time.
  const planSoon = debounced(async () => {
    if (planning || start.disabled || !plan.isConnected) return;
    const asked = JSON.stringify(order);
    planning = true;
    const found = await api("launch/plan", order, "POST").catch((error) => ({ error }));
    planning = false;
    if (asked !== JSON.stringify(order)) return planSoon();
    put(plan, complain(found.error) ?? planned(found));
    start.disabled = Boolean(found.error);
  }, 1200);

  function settingField({ key, value, description, choices }) {
    if (!inputs.has(key)) {
      inputs.set(key, h("input", { id: `set-${key}`, value: order.settings[key], placeholder: value, autocomplete: "off", list: choices.length > 0 && `choices-${key}`,
        oninput: ({ target }) => {
          if (target.value.trim()) order.settings[key] = target.value;
          else delete order.settings[key];
          target.parentElement.classList.toggle("changed", key in order.settings);
          changed();
        } }));
    }
    const label = field(key, inputs.get(key), description);
    label.classList.toggle("changed", key in order.settings);
    return [label, choices.length > 0 && h("datalist", { id: `choices-${key}` }, choices.map((its) => h("option", { value: its })))];
  }
  function drawSettings() {
    const wanted = search.value.trim().toLowerCase();
    // A setting that this task lacks still shows if it is set, so that it can be cleared.
    const strays = Object.keys(order.settings).filter((key) => !described.some((setting) => setting.key === key));
    const all = [...described, ...strays.map((key) => ({ key, value: "", description: "", choices: [] }))];
    const fitting = all.filter(({ key, description }) => `${key} ${description}`.toLowerCase().includes(wanted));
    put(settings, [...Map.groupBy(fitting, ({ key }) => (key.includes(".") ? key.split(".")[0] : "general"))].map(([section, its]) =>
      h("details", { open: wanted !== "" || its.some(({ key }) => key in order.settings) }, h("summary", {}, section), h("div", { class: "form" }, its.map(settingField)))));
  }

  const set = (key) => (value) => {
    order[key] = value;
    changed();
  };
  const named = (label, key, names) => [
    field(label, h("input", { id: key, value: order[key], list: `names-${key}`, autocomplete: "off", oninput: (event) => set(key)(event.target.value) })),
    h("datalist", { id: `names-${key}` }, names.map((its) => h("option", { value: its })))];
  async function begin() {
    start.disabled = true;
    await api("launch/start", order, "POST").then(({ job }) => (location.hash = link({ tab: "queue", job })), (error) => put(status, problem(error.message)));
  }

  function use(scenario) {
    const { settings: own, ...rest } = saved[scenario].order;
    go({ order: JSON.stringify({ ...order, config: "", ...rest, settings: { ...order.settings, ...own } }) });
  }

  put(editor,
    h("div", {}, h("h2", {}, "What to run"),
      h("div", { class: "form" },
        named("Model", "model", [...offer.model, ...offer.allowed]), named("Task", "task", [...offer.task, ...offer.allowed]),
        saved.length > 0 && select("Or a saved scenario", "scenario", [["", ""], ...saved.map((its, i) => [i, `${its.kind}: ${its.name}`])], "", use),
        named("Algorithm", "algo", [...offer.algo, ...offer.allowed]),
        select("Work", "work", COMMANDS, order.command, set("command")),
        select("Training", "online", [["", "offline"], ["true", "online"]], order.online || "", (its) => set("online")(Boolean(its))),
        select("Preset", "preset", PRESETS, order.preset, (its) => set("preset")(its || null)),
        named("Name, to keep it beside others", "name", []), named("File of settings", "config", offer.allowed)),
      h("h2", {}, "Settings"), h("div", { class: "bar" }, field("Find a setting", search)), settings),
    h("div", { class: "card stack" }, h("h2", {}, "The same in a terminal"), command, status, h("div", { class: "bar" }, start), plan));
  offerWhatApplies();
  await check();
  return editor;
}

function planned({ stages, hours, memory: { verdict, ...memory } }) {
  const amount = ([key, value]) => [h("dt", {}, words(key.replace(/_gb$/, ", GB"))), h("dd", {}, String(value))];
  const kind = ([stage, all]) => [h("dt", {}, stage), h("dd", { class: "links" }, [...Map.groupBy(all, ({ state }) => state)].map(([state, its]) =>
    h("span", {}, badge(state === "missing" ? "to do" : state), its.length > 1 && ` ${its.length} times`)))];
  return [
    h("strong", {}, "Plan"), h("dl", {}, [...Map.groupBy(stages, ({ stage }) => stage)].map(kind)),
    hours > 0 && note(`That takes roughly ${short(Number((60 * hours).toPrecision(2)))} minutes.`),
    h("strong", {}, "Memory"), h("p", {}, verdict), h("dl", {}, Object.entries(memory).map(amount)),
  ];
}
