// Calls to the server, and small helpers. Users' text only ever enters the page as textContent.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The token arrives after the #, which browsers never send, and is then taken out of the address bar.
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
  return true;
}
takeToken();
addEventListener("hashchange", () => takeToken() && location.reload());

export async function call(method, path, parameters = {}, body = undefined) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (body && !(body instanceof Blob)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, { method, headers, body }).catch(() => {
    throw new Error("The server does not answer. Start it again with “vocable serve”, then try once more.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(detail?.[0]?.msg ?? detail ?? `The server failed (${response.status}); its terminal says why.`);
}

export const get = async (path, parameters) => (await call("GET", path, parameters)).json();

export function showError(error) {
  $("error").hidden = !error;
  $("error").firstChild.textContent = error ? error.message.replace(/^(the|a|there|that|this)\b/, capitalise) : "";
}

const capitalise = (word) => word[0].toUpperCase() + word.slice(1);

// Wraps a handler so that its failure is shown to the user.
export const reporting = (handler) => async (...given) => {
  try {
    await handler(...given);
  } catch (error) {
    showError(error);
  }
};

export const baseName = (path) => path.split(/[\\/]/).pop();
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function clock(seconds) {
  const text = new Date(Math.round(seconds * 100) * 10).toISOString().slice(14, 22);
  return seconds < 3600 ? text.replace(/^0/, "") : `${Math.floor(seconds / 3600)}:${text}`;
}
