// @ts-check
// Jobs: their progress, why they failed, and cancelling or retrying them.

import {
  acting,
  archiving,
  button,
  count,
  element,
  field,
  get,
  request,
  select,
  show,
  size,
  table,
  time,
} from "./common.js";

const STATUSES = ["pending", "running", "succeeded", "failed", "killed"];
const NOTES_SHOWN = 100;

/** @param {any} job */
function progress(job) {
  if (job.status !== "running") return null;
  return element(
    "div",
    {},
    element("progress", { max: Math.max(job.source_bytes_planned, 1), value: job.source_bytes_settled }),
  );
}

/** @param {any} job */
function subject(job) {
  if (job.kind === "export") return `${count(job.records)} records of ${job.query} exported to ${job.destination}`;
  return job.sources.join("\n") || "objects named by id";
}

/** @returns {import("./common.js").View} */
export function jobs() {
  const status = select([["", "any"], ...STATUSES.map((name) => [name, name])]);
  const wanted = archiving("Archive a location");
  const list = element("div", {});
  /** The cursors of the pages before this one. @type {number[]} */
  let cursors = [];
  /** The notes of the jobs that are opened, by id. @type {Map<number, any>} */
  const opened = new Map();

  const toggle = async (/** @type {number} */ id) =>
    opened.delete(id) || opened.set(id, await get(`jobs/${id}/notes?limit=${NOTES_SHOWN}`));
  const reasons = (/** @type {any} */ job) => {
    const notes = opened.get(job.job_id);
    const lines = (notes?.items ?? []).map((/** @type {any} */ note) =>
      element("div", {}, `${note.object}: ${note.message}`),
    );
    return [
      job.message && element("div", { className: "error" }, job.message),
      job.waiting_for && element("div", { className: "quiet" }, `waits for ${job.waiting_for}`),
      job.sources_deleted + job.sources_compressed > 0 &&
        element(
          "div",
          { className: "quiet" },
          `originals: ${count(job.sources_deleted)} deleted, ${count(job.sources_compressed)} kept as compressed`,
        ),
      ...lines,
      notes?.next ? "and more" : null,
    ];
  };
  const actions = (/** @type {any} */ job) => [
    job.finished_at
      ? job.status !== "succeeded" && button("Retry", () => request(`jobs/${job.job_id}/retry`, { method: "POST" }))
      : button("Cancel", () => request(`jobs/${job.job_id}/cancel`, { method: "POST" })),
    job.objects_failed > 0 && button(opened.has(job.job_id) ? "Hide reasons" : "Reasons", () => toggle(job.job_id)),
  ];

  async function refresh() {
    const query = Object.entries({ limit: 50, status: status.value, cursor: cursors.at(-1) }).filter(
      ([, value]) => value,
    );
    const page = await get(`jobs?${query.map((pair) => pair.join("=")).join("&")}`);
    const rows = table(page.items, "There are no jobs.", [
      ["Job", (job) => String(job.job_id), "number"],
      ["Status", (job) => [element("span", { className: job.status }, job.status), progress(job)]],
      ["Created, UTC", (job) => time(job.created_at)],
      ["Dataset", (job) => job.dataset],
      ["Sources", (job) => [subject(job), ...reasons(job)], "text"],
      ["Archived", (job) => count(job.objects_archived), "number"],
      ["Failed", (job) => count(job.objects_failed), "number"],
      ["In source", (job) => size(job.source_bytes), "number"],
      ["Stored", (job) => size(job.compressed_bytes), "number"],
      ["", actions],
    ]);
    const newer = cursors.length > 0 && button("Newer", async () => cursors.pop());
    const older = page.next !== null && button("Older", async () => cursors.push(page.next));
    show(list, element("div", {}, rows, element("p", { className: "controls" }, newer, older)));
  }

  const submit = async () => {
    await wanted.post("jobs", (location) => ({ sources: [location] }));
    cursors = [];
  };
  status.onchange = acting(async () => (cursors = []));
  const form = element(
    "form",
    { onsubmit: acting(submit) },
    field("Status", status),
    ...wanted.fields,
    element("button", { className: "primary" }, "Archive"),
  );
  return { root: element("section", {}, form, list), refresh };
}
