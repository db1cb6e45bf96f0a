// Requests to the loop. None waits for ever: a silent network must look like a broken one.

let token = sessionStorage.getItem("token");

export function setToken(text) {
  token = text.match(/[\w-]*$/)[0];  // the whole printed address will do too
  sessionStorage.setItem("token", token);
}

// The part after # never reaches a server or a log. It is taken out of the address bar all the same.
function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  setToken(location.hash);
  history.replaceState(null, "", location.pathname);
}
takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);

export class Refusal extends Error {}

async function request(path, seconds, options = {}) {
  const headers = token ? {Authorization: `Bearer ${token}`} : {};
  const response = await fetch(path, {...options, headers, signal: AbortSignal.timeout(1000 * seconds)});
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

export const getStatus = async () => (await request(`status.json${document.hidden ? "?hidden" : ""}`, 2)).json();

export const getPicture = async frame => (await request(`frame.jpg?${frame}`, 4)).blob();

export const putShapes = async (shapes, version) =>
  (await request("shapes.json", 5, {method: "PUT", body: JSON.stringify({shapes, version})})).json();
