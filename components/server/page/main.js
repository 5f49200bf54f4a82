// @ts-check
// Signs in, shows the view that the address names, and keeps it fresh.

import { SignedOut } from "./common.js";
import { datasets } from "./datasets.js";
import { jobs } from "./jobs.js";
import { search } from "./search.js";
import { sources } from "./sources.js";

const REFRESH_MS = 1000;
const makers = new Map(Object.entries({ jobs, datasets, sources, search }));
/** Each is made once, so that it is as it was left. @type {Map<string, import("./common.js").View>} */
const views = new Map();
const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const signIn = /** @type {HTMLFormElement} */ (find("#sign-in"));
/** Whether the alert is about a refresh, and so goes when one works. */
let isStale = false;

/** @param {unknown} error */
function tell(error) {
  find("#alert").hidden = !error;
  find("#alert").textContent = error instanceof Error ? error.message : "";
  if (error instanceof SignedOut) signOut();
}

function signOut() {
  sessionStorage.removeItem("token");
  views.clear();
  refresh();
}

async function refresh() {
  const isSignedIn = sessionStorage.getItem("token") !== null;
  const name = makers.has(location.hash.slice(1)) ? location.hash.slice(1) : "jobs";
  signIn.hidden = isSignedIn;
  find("#sign-out").hidden = !isSignedIn;
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.matches(`[href="#${name}"]`) ? "page" : null;
  const view = isSignedIn && (views.get(name) ?? makers.get(name)?.());
  if (!view) return find("main").replaceChildren();
  views.set(name, view);
  if (!view.root.isConnected) find("main").replaceChildren(view.root);
  try {
    await view.refresh?.();
    if (isStale) tell(null);
    isStale = false;
  } catch (error) {
    isStale = true;
    tell(error instanceof TypeError ? new Error("The service does not answer.") : error);
  }
}

signIn.onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", String(new FormData(signIn).get("token")).replace(/[^!-~]/g, ""));
  signIn.reset();
  tell(null);
  refresh();
};
find("#sign-out").onclick = signOut;
addEventListener("hashchange", () => {
  tell(null);
  refresh();
});
addEventListener("acted", (event) => {
  tell(/** @type {CustomEvent} */ (event).detail);
  refresh();
});

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((wake) => setTimeout(wake, REFRESH_MS));
}
