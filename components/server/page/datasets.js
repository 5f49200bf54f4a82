// @ts-check
// Datasets, with a chart of the bytes that each saves.

import { count, element, get, show, size, span, table, time } from "./common.js";

/** @param {any} dataset */
const saved = (dataset) => Math.max(dataset.uncompressed_bytes - dataset.compressed_bytes, 0);

/** @param {any[]} all */
function chart(all) {
  const most = Math.max(...all.map((dataset) => dataset.compressed_bytes + saved(dataset)), 1);
  const part = (/** @type {string} */ className, /** @type {number} */ bytes) => {
    const made = element("div", { className, title: `${size(bytes)} ${className}` });
    made.style.width = `${(100 * bytes) / most}%`;
    return made;
  };
  const rows = all.flatMap((dataset) => [
    element("span", {}, dataset.dataset),
    element("div", { className: "bar" }, part("stored", dataset.compressed_bytes), part("saved", saved(dataset))),
    element("span", { className: "number" }, `${size(saved(dataset))} saved`),
  ]);
  const keys = ["stored", "saved"].flatMap((name) => [element("span", { className: `key ${name}` }), name]);
  const title = element("h2", {}, `${size(all.reduce((sum, dataset) => sum + saved(dataset), 0))} saved`);
  return element("div", {}, title, element("div", { className: "bars" }, ...rows), element("p", { className: "quiet" }, ...keys));
}

/** @returns {import("./common.js").View} */
export function datasets() {
  const root = element("section", {});
  async function refresh() {
    /** @type {any[]} */
    const all = (await get("datasets")).items;
    const rows = table(all, "There are no datasets. The first job makes one.", [
      ["Dataset", (dataset) => dataset.dataset],
      ["Archives", (dataset) => count(dataset.archives), "number"],
      ["Objects", (dataset) => count(dataset.objects), "number"],
      ["Logs", (dataset) => size(dataset.uncompressed_bytes), "number"],
      ["Stored", (dataset) => size(dataset.compressed_bytes), "number"],
      ["Ratio", (dataset) => dataset.ratio.toFixed(1), "number"],
      ["First event", (dataset) => time(dataset.first_event)],
      ["Last event", (dataset) => time(dataset.last_event)],
      ["Retention", (dataset) => (dataset.retain_seconds ? span(dataset.retain_seconds) : "for ever")],
      ["Legal hold", (dataset) => dataset.hold],
    ]);
    show(root, element("div", {}, rows, all.length > 0 && chart(all)));
  }
  return { root, refresh };
}
