// @ts-check
// Datasets: their retention, holds and checksums, and a chart of the bytes that each saves.

import { button, count, element, get, request, save, show, size, span, table, time } from "./common.js";

/** @param {any} dataset */
const saved = (dataset) => Math.max(dataset.source_bytes - dataset.compressed_bytes, 0);

/** @param {any} dataset */
const retention = ({ retain_seconds: seconds, retain_by: by }) =>
  seconds ? span(seconds) + (by === "event-time" ? " of events" : "") : "for ever";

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
  return element(
    "div",
    {},
    title,
    element("div", { className: "bars" }, ...rows),
    element("p", { className: "quiet" }, ...keys),
  );
}

/** @param {any} dataset */
async function setRetention({ dataset, retain_seconds: before }) {
  const days = prompt(
    `For how many days is an archive of ${dataset} kept? Empty is for ever.`,
    before ? `${before / 86400}` : "",
  )?.trim();
  if (days === undefined) return;
  if (!/^([1-9]\d{0,3})?$/.test(days)) throw new Error("Give a whole number of days, from 1 to 9999.");
  const retain_seconds = days ? Number(days) * 86400 : null;
  const set = (/** @type {boolean} */ confirm) =>
    request(`datasets/${dataset}`, { method: "PATCH", body: JSON.stringify({ retain_seconds, confirm }) });
  await set(false).catch(async (error) => {
    if (error.cause !== 409) throw error;
    if (confirm(`Careful: ${error.message.split(";")[0]}.`)) await set(true);
  });
}

/** @param {any} dataset */
async function toggleHold({ dataset, hold }) {
  const path = `datasets/${dataset}/hold`;
  if (hold !== null) return confirm(`End the legal hold of ${dataset}?`) && request(path, { method: "DELETE" });
  const reason = prompt(`Why is ${dataset} held?`);
  return reason && request(path, { method: "PUT", body: JSON.stringify({ reason }) });
}

/** @param {any} dataset */
const actions = (dataset) => [
  button("Set retention", () => setRetention(dataset)),
  button(dataset.hold === null ? "Hold" : "Release", () => toggleHold(dataset)),
  button("SHA-256", () => save(`datasets/${dataset.dataset}/sha256`, `${dataset.dataset}.sha256`)),
];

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
      ["In source", (dataset) => size(dataset.source_bytes), "number"],
      ["Stored", (dataset) => size(dataset.compressed_bytes), "number"],
      ["Ratio", (dataset) => dataset.saving.toFixed(1), "number"],
      ["Logs", (dataset) => size(dataset.uncompressed_bytes), "number"],
      ["First event", (dataset) => time(dataset.first_event)],
      ["Last event", (dataset) => time(dataset.last_event)],
      ["Retention", retention],
      ["Legal hold", (dataset) => dataset.hold],
      ["", actions],
    ]);
    const sums =
      "SHA-256 reads every archive, and gives sums for the files of `logbale extract --decoded`. A compressed log's is of its content.";
    show(
      root,
      element("div", {}, rows, ...(all.length > 0 ? [element("p", { className: "quiet" }, sums), chart(all)] : [])),
    );
  }
  return { root, refresh };
}
