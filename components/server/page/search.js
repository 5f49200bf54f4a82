// @ts-check
// Search, with a histogram of the matches' times. A click on a bar narrows the search to it.

import { acting, count, element, field, get, request, save, select, span, table, time } from "./common.js";

const SHOWN = 200;
const SHOWN_CHARACTERS = 4000;

/** The JSON value on each line of a reply, a few lines at a time. @param {Response} reply */
async function* lines(reply) {
  const reader = /** @type {ReadableStream} */ (reply.body).pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read = await reader.read(); !read.done; read = await reader.read()) {
    const parts = (rest + read.value).split("\n");
    rest = parts.pop() ?? "";
    yield parts.map((line) => JSON.parse(line));
  }
}

/** @param {any} counts @param {(since: string, until: string) => Promise<void>} narrow */
function histogram({ span_seconds: seconds, spans }, narrow) {
  /** @type {Map<number, number>} */
  const counts = new Map(spans.map((/** @type {any} */ { start, count }) => [Date.parse(start), count]));
  const [starts, most, step] = [[...counts.keys()], Math.max(...counts.values()), seconds * 1000];
  const [first, end] = [starts[0], starts[starts.length - 1] + step];
  const utc = (/** @type {number} */ milliseconds) => new Date(milliseconds).toISOString().replace(".000", "");
  const bars = Array.from({ length: (end - first) / step }, (_, index) => {
    const [start, matches] = [first + index * step, counts.get(first + index * step) ?? 0];
    const onclick = acting(() => narrow(utc(start), utc(start + step)));
    const bar = element("button", {
      title: `${time(utc(start))}: ${count(matches)}`,
      disabled: matches === 0,
      onclick,
    });
    bar.style.height = `${(100 * matches) / most}%`;
    return bar;
  });
  const labels = [time(utc(first)), `up to ${count(most)} in ${span(seconds)}`, `${time(utc(end))} UTC`];
  const axis = element("div", { className: "axis" }, ...labels.map((label) => element("span", {}, label)));
  const chart = element("div", {}, element("div", { className: "histogram" }, ...bars), axis);
  chart.style.maxWidth = `${Math.max(bars.length * 81, 480)}px`;
  return chart;
}

/** @param {string} dataset @param {{ object: string, revision: string }} match */
function download(dataset, { object, revision }) {
  const name = object.slice(object.lastIndexOf("/") + 1);
  const onclick = acting(() => save(`datasets/${dataset}/content?${new URLSearchParams({ object, revision })}`, name));
  return element("a", { href: "#search", title: `Download ${object}`, onclick }, name);
}

/** @returns {import("./common.js").View} */
export function search() {
  const dataset = select([]);
  const syntax = select([
    ["text", "text"],
    ["regex", "regex"],
    ["kql", "KQL"],
  ]);
  const query = element("input", {
    placeholder: "a request id, or in KQL: level: ERROR AND status >= 500",
    required: true,
  });
  const [since, until] = ["2026-01-02, or 2h", "now"].map((placeholder) => element("input", { placeholder, size: 18 }));
  const anyCase = element("input", { type: "checkbox" });
  const [summary, chart, results] = [element("p", { role: "status" }), element("div", {}), element("div", {})];
  let running = new AbortController();

  /** @param {string} name @param {any[]} matches */
  const list = (name, matches) =>
    table(matches, "", [
      ["Time, UTC", (match) => time(match.time)],
      [
        "Object",
        (match) => [download(name, match), match.member && `!${match.member}`, match.line && `:${match.line}`],
      ],
      [
        "Text",
        (match) => match.text.slice(0, SHOWN_CHARACTERS) + (match.text.length > SHOWN_CHARACTERS ? " …" : ""),
        "text",
      ],
    ]);

  /** @param {any} end */
  function conclude(end) {
    const parts = [`${count(end.matches)} ${end.matches === 1 ? "match" : "matches"}`];
    if (end.matches > SHOWN) parts.push(`the first ${SHOWN} shown`);
    const isKql = syntax.value === "kql";
    if (end.matches === 0 && isKql !== query.value.includes(": "))
      parts.push(
        isKql
          ? "KQL matches whole values: try *stars* around it, or the syntax “text”"
          : "for fields, choose the syntax “KQL”",
      );
    if (end.of_unknown_time > 0) parts.push(`${count(end.of_unknown_time)} of unknown time`);
    const problems = [...end.errors.map((/** @type {string} */ error) => `Incomplete: ${error}`), ...end.warnings];
    summary.replaceChildren(
      [...parts, ...end.hints].join(", "),
      ...problems.map((problem) => element("div", { className: "error" }, problem)),
    );
    const narrow = (/** @type {string[]} */ ...times) => {
      [since.value, until.value] = times;
      return run();
    };
    if (end.histogram.spans.length > 0) chart.replaceChildren(histogram(end.histogram, narrow));
  }

  async function run() {
    running.abort();
    running = new AbortController();
    const { signal } = running;
    const [name, matches] = [dataset.value, /** @type {any[]} */ ([])];
    const given = { q: query.value, syntax: syntax.value, since: since.value.trim(), until: until.value.trim() };
    const always = { ignore_case: String(anyCase.checked), limit: String(SHOWN), histogram: "true" };
    const parameters = new URLSearchParams(Object.entries({ ...given, ...always }).filter(([, value]) => value));
    for (const place of [chart, results]) place.replaceChildren();
    summary.replaceChildren("Searching…");
    try {
      for await (const some of lines(await request(`datasets/${name}/search?${parameters}`, { signal }))) {
        matches.push(...some.filter((line) => line.type === "match"));
        results.replaceChildren(list(name, matches));
        some.filter((line) => line.type === "end").forEach(conclude);
      }
    } catch (error) {
      if (signal.aborted) return;
      summary.replaceChildren(matches.length > 0 ? "The search was cut short." : "");
      throw error;
    }
  }

  async function refresh() {
    const known = new Set([...dataset.options].map((option) => option.value));
    for (const { dataset: value } of (await get("datasets")).items) {
      if (!known.has(value)) dataset.append(element("option", { value }, value));
    }
  }

  dataset.required = true;
  const fields = [
    field("Dataset", dataset),
    field("Syntax", syntax),
    field("Query", query, "wide"),
    field("Since", since),
    field("Until", until),
  ];
  const form = element(
    "form",
    { onsubmit: acting(run) },
    ...fields,
    field("Any case", anyCase),
    element("button", { className: "primary" }, "Search"),
  );
  return { root: element("section", {}, form, summary, chart, results), refresh };
}
