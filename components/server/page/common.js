// @ts-check
// What the views share: calls to the API, and the making of elements. Text only ever becomes a text node.

/** @typedef {Node | string | null | false} Child */
/** @typedef {{ root: HTMLElement, refresh?: () => Promise<void> }} View */

export class SignedOut extends Error {}

/** @param {string} path @param {RequestInit} [options] */
export async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}`, "Content-Type": "application/json" };
  const reply = await fetch(`api/v1/${path}`, { ...options, headers });
  if (reply.status === 401) throw new SignedOut("That token is not right.");
  if (!reply.ok) throw new Error((await reply.json()).error, { cause: reply.status });
  return reply;
}

/** @param {string} path @returns {Promise<any>} */
export async function get(path) {
  return (await request(path)).json();
}

/** Saves a reply as a file. @param {string} path @param {string} name */
export async function save(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {NoInfer<Partial<Omit<HTMLElementTagNameMap[Tag], "style">>>} properties @param {...Child} children
 * @returns {NoInfer<HTMLElementTagNameMap[Tag]>}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

/** Runs `action` for a click or a submit, and has the page show its failure or its effect. @param {() => Promise<unknown>} action */
export function acting(action) {
  return (/** @type {Event} */ event) => {
    event.preventDefault();
    const tell = (/** @type {unknown} */ error) => dispatchEvent(new CustomEvent("acted", { detail: error }));
    action().then(() => tell(null), tell);
  };
}

/** @param {string} label @param {() => Promise<unknown>} action */
export function button(label, action) {
  return element("button", { type: "button", onclick: acting(action) }, label);
}

/** @param {string} label @param {HTMLElement} input */
export function field(label, input, className = "") {
  return element("label", { className }, label, input);
}

/** The fields that say how a location is archived, and a reader of what they hold. @param {string} label */
export function archiving(label) {
  const location = element("input", { placeholder: "s3://bucket/prefix", required: true });
  const dataset = element("input", { placeholder: "default", size: 12 });
  const originals = select([
    ["", "keep"],
    ["plain", "delete plain ones"],
    ["all", "delete all"],
  ]);
  const warning =
    "Each original is deleted once its archive has been read back. A compressed one comes back with the same content, in a new container.";
  const question =
    "Its server cannot promise to spare an object that is overwritten meanwhile. Is no key there ever written twice?";
  return {
    fields: [field(label, location, "wide"), field("Into the dataset", dataset), field("Originals", originals)],
    /** @param {string} path @param {(location: string) => object} where */
    async post(path, where) {
      if (originals.value && !confirm(warning)) return;
      const send = (/** @type {boolean} */ write_once) => {
        const options = {
          delete_sources: !!originals.value,
          accept_recompression: originals.value === "all",
          write_once,
        };
        const body = { ...where(location.value.trim()), dataset: dataset.value.trim() || null, options };
        return request(path, { method: "POST", body: JSON.stringify(body) });
      };
      await send(false).catch((error) => {
        if (!error.message.includes("write_once") || !confirm(question)) throw error;
        return send(true);
      });
      [location.value, originals.value] = ["", ""];
    },
  };
}

/** @param {string[][]} options Each is a value and its label. */
export function select(options) {
  return element("select", {}, ...options.map(([value, label]) => element("option", { value }, label)));
}

/**
 * @template Row
 * @param {Row[]} rows @param {string} ifEmpty
 * @param {[title: string, cell: (row: Row) => Child | Child[], className?: string][]} columns
 */
export function table(rows, ifEmpty, columns) {
  if (rows.length === 0) return element("p", { className: "quiet" }, ifEmpty);
  const titles = columns.map(([title, , className]) =>
    element("th", { className: className === "number" ? className : "" }, title),
  );
  const cells = (/** @type {Row} */ row) =>
    columns.map(([, cell, className = ""]) => element("td", { className }, ...[cell(row)].flat()));
  return element("table", {}, element("tr", {}, ...titles), ...rows.map((row) => element("tr", {}, ...cells(row))));
}

/** Leaves `place` alone if it already shows the same, so that a selection or a click in it survives. @param {Element} place @param {Element} content */
export function show(place, content) {
  if (!place.firstChild?.isEqualNode(content)) place.replaceChildren(content);
}

/** @param {number} bytes */
export function size(bytes) {
  const unit = Math.min(5, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** unit).toFixed(unit > 0 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB", "PB"][unit]}`;
}

/** @param {number} seconds */
export function span(seconds) {
  /** @type {[number, string][]} */
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [length, name] = units.find(([length]) => seconds >= length) ?? [1, "s"];
  return `${+(seconds / length).toFixed(1)} ${name}`;
}

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/** @param {string | null} utc */
export function time(utc) {
  return (
    utc
      ?.replace("T", " ")
      .replace("Z", "")
      .replace(/\.\d+/, (fraction) => fraction.padEnd(4, "0")) ?? ""
  );
}
