// Where the reader is lives in the address, so every view can be linked to and reloaded.

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== ""));

export const link = (values) => `#${query(values)}`;

export function go(changes) {
  location.hash = link({ ...place(), ...changes });
}

export async function api(path, values = {}, method = "GET") {
  const token = sessionStorage.getItem("token");
  const response = await fetch(method === "GET" ? `api/${path}?${query(values)}` : `api/${path}`, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: method === "GET" ? undefined : JSON.stringify(values),
  });
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.error), { status: response.status });
  return content;
}

export function complain(error) {
  const problem = document.getElementById("problem");
  problem.hidden = !error;
  problem.textContent = error?.message ?? "";
}
