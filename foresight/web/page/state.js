// Where the reader is lives in the address, so every view can be linked to and reloaded.

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== ""));

export const link = (values) => `#${query(values)}`;

export function go(changes) {
  location.hash = link({ ...place(), ...changes });
}

// Notes a change in the address, without drawing the view again.
export function remember(changes) {
  history.replaceState(null, "", link({ ...place(), ...changes }));
}

// `view --launch` prints its token in the address, where it must not stay to be copied along with a link.
const given = new URLSearchParams(location.search).get("token");
if (given) {
  sessionStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.hash);
}

export async function api(path, values = {}, method = "GET") {
  const token = sessionStorage.getItem("token");
  const response = await fetch(method === "GET" ? `api/${path}?${query(values)}` : `api/${path}`, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: method === "GET" ? undefined : JSON.stringify(values),
  }).catch(() => Promise.reject(Object.assign(new Error("The server cannot be reached."), { lost: true })));
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.error), { status: response.status });
  return content;
}

export function complain(error) {
  const problem = document.getElementById("problem");
  problem.hidden = !error;
  problem.textContent = error?.message ?? "";
}
