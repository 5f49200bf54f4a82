// @ts-check
// The locations that the service keeps archiving, with their backlog, lag and last error.

import { acting, archiving, button, count, element, get, request, show, size, span, table } from "./common.js";

/** @param {any} source */
async function remove(source) {
  if (confirm(`Stop archiving ${source.location}? Its archives stay.`))
    await request(`sources/${source.source_id}`, { method: "DELETE" });
}

/** @returns {import("./common.js").View} */
export function sources() {
  const wanted = archiving("Keep archiving a location");
  const list = element("div", {});

  async function refresh() {
    /** @type {any[]} */
    const all = (await get("sources")).items;
    const error = (/** @type {any} */ source) =>
      source.last_error && element("div", { className: "error" }, source.last_error);
    const rows = table(all, "There are no sources.", [
      ["Source", (source) => String(source.source_id), "number"],
      ["Location", (source) => [source.location, error(source)], "text"],
      ["Dataset", (source) => source.dataset],
      ["Found by", (source) => (source.queue ? "events and rescans" : "scans")],
      ["Originals", (source) => (source.deletes_sources ? "deleted" : "kept")],
      ["Backlog", (source) => `${count(source.backlog_objects)} (${size(source.backlog_bytes)})`, "number"],
      ["Lag", (source) => span(source.lag_seconds), "number"],
      [
        "Last scan",
        (source) => (source.seconds_since_scan === null ? "not yet" : `${span(source.seconds_since_scan)} ago`),
        "number",
      ],
      ["", (source) => button("Remove", () => remove(source))],
    ]);
    show(list, rows);
  }

  const add = () => wanted.post("sources", (location) => ({ location }));
  const form = element(
    "form",
    { onsubmit: acting(add) },
    ...wanted.fields,
    element("button", { className: "primary" }, "Add"),
  );
  return { root: element("section", {}, form, list), refresh };
}
