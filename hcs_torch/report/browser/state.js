// What the reader has chosen. It is kept in the history, so Back and Reload show the page as it was left.

const state = history.state ?? {};

export function recall(key) {
  return state[key];
}

export function remember(key, value) {
  state[key] = value;
  store();
}

let pending;
function store() {
  clearTimeout(pending); // browsers limit how often the history may change
  pending = setTimeout(() => history.replaceState(state, ""));
}

addEventListener("hashchange", store);
