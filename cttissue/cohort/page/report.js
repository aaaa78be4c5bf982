"use strict";
// Only one page of cases is ever in the document, which keeps a cohort of thousands quick.
const PAGE_SIZE = 50;
const byId = (id) => document.getElementById(id);
const inWords = (key) => key.replaceAll("_", " ");
const { cases, flags } = JSON.parse(byId("cohort").textContent);
const MEASURES = [
  ["muscle_area_cm2", "Muscle, cm²"], ["smi_cm2_m2", "SMI, cm²/m²"], ["muscle_mean_hu", "Muscle, HU"],
  ["sat_area_cm2", "SAT, cm²"], ["vat_area_cm2", "VAT, cm²"], ["imat_area_cm2", "IMAT, cm²"],
];
const COLUMNS = [["code", "Code"], ["status", "Status and flags"], ["level", "Level"], ["confidence", "Confidence"], ...MEASURES];
const SHOW = {
  "all": () => true,
  "to review": (item) => item.needs_review,
  "measured": (item) => item.status === "ok",
  "not measured": (item) => item.status !== "ok",
  "accepted": (item) => item.review === "accepted",
  "corrected": (item) => item.corrected,
  "excluded": (item) => item.status === "excluded",
};
const view = { sort: null, sign: 1, page: 0, cases };

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function draw(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  parent.appendChild(element).textContent = text;
  return element;
}

function quantile(sorted, share) {
  const place = (sorted.length - 1) * share, below = Math.floor(place);
  return sorted[below] + (place - below) * (sorted[Math.ceil(place)] - sorted[below]);
}

function histogram([name, title]) {
  const values = view.cases.map((item) => item[name]).filter((value) => value !== null).sort((a, b) => a - b);
  const [low, median, high] = [0.25, 0.5, 0.75].map((share) => quantile(values, share).toFixed(1));
  const caption = values.length ? `n = ${values.length}, median ${median}\nIQR ${low} to ${high}` : "no values";
  const figure = make("figure", { innerHTML: '<svg viewBox="0 0 200 100" role="img"></svg>' });
  const svg = figure.firstChild;
  figure.prepend(make("figcaption", {}, make("b", {}, title), make("span", {}, caption)));
  svg.setAttribute("aria-label", `Histogram of ${title}`);
  if (!values.length) return figure;

  const width = [1, 2, 5, 10, 20, 50, 100].find((step) => (values.at(-1) - values[0]) / step < 20) ?? 200;
  const first = Math.floor(values[0] / width);
  const counts = Array(Math.floor(values.at(-1) / width) - first + 1).fill(0);
  for (const value of values) counts[Math.floor(value / width) - first]++;
  const pitch = 176 / counts.length, tallest = Math.max(...counts);
  counts.forEach((count, bin) => {
    const height = count && Math.max(80 * count / tallest, 1.5), from = (first + bin) * width;
    const bar = draw(svg, "rect", { x: 12 + bin * pitch, y: 84 - height, width: pitch - 1, height });
    draw(bar, "title", {}, `${from} to ${from + width}: ${count}`);
  });
  for (let bin = 0; bin <= counts.length; bin += Math.ceil(counts.length / 5)) {
    draw(svg, "text", { x: 12 + bin * pitch, y: 97 }, (first + bin) * width);
  }
  return figure;
}

function row(item) {
  const state = [inWords(item.status), item.corrected && "corrected", item.review === "accepted" && "accepted"];
  const notes = (item.flags ?? []).map((flag) => make(
    "p", { className: flags[flag].routine ? "quiet" : "flag", title: flags[flag].text }, inWords(flag)));
  const number = (name, digits) => make("td", { className: "number" }, item[name]?.toFixed(digits) ?? "–");
  const picture = `report_files/${item.code}.jpg`;
  const overview = item.flags === null
    ? make("span", { className: "quiet" }, item.status === "pending" ? "Not yet run." : "The cause is in results.csv.")
    : make("a", { href: picture, target: "_blank" }, make("img", { loading: "lazy", src: picture, alt: `Overview of ${item.code}` }));
  return make("tr", { className: item.needs_review ? "doubtful" : "" },
    make("td", {}, make("b", {}, item.code)), make("td", {}, state.filter(Boolean).join(", "), ...notes),
    make("td", {}, item.level ?? "–"), number("confidence", 2), ...MEASURES.map(([name]) => number(name, 1)),
    make("td", {}, overview));
}

function turnTo(page) {
  const start = page * PAGE_SIZE, shown = view.cases.slice(start, start + PAGE_SIZE), total = view.cases.length;
  view.page = page;
  byId("cases").replaceChildren(...shown.map(row));
  byId("range").textContent = total ? `${start + 1} to ${start + shown.length} of ${total}` : "No case passes the filters";
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + PAGE_SIZE >= total;
  scrollTo(scrollX, Math.min(scrollY, byId("plots").offsetTop + byId("plots").offsetHeight));
}

function update() {
  const [code, show, flag, sex] = ["code", "show", "flag", "sex"].map((id) => byId(id).value.trim());
  view.cases = cases.filter((item) => item.code.includes(code.toUpperCase()) && SHOW[show](item)
    && (!flag || item.flags?.includes(flag)) && (!sex || item.sex === sex));
  if (view.sort) { // What is unknown goes last, whichever the direction.
    view.cases.sort(({ [view.sort]: a }, { [view.sort]: b }) => (a === null) - (b === null) || view.sign * ((a > b) - (a < b)));
  }
  COLUMNS.forEach(([name], index) => byId("headings").cells[index].setAttribute(
    "aria-sort", name !== view.sort ? "none" : view.sign > 0 ? "ascending" : "descending"));
  byId("plots").replaceChildren(...MEASURES.map(histogram));
  turnTo(0);
}

function sortBy(name) {
  Object.assign(view, { sort: name, sign: view.sort === name ? -view.sign : 1 });
  update();
}

byId("headings").append(...COLUMNS.map(([name, title], index) => make("th", { className: index > 2 ? "number" : "" },
  make("button", { onclick: () => sortBy(name) }, title))), make("th", {}, "Overview"));
byId("show").append(...Object.keys(SHOW).map((name) => new Option(name)));
byId("flag").append(new Option("any", ""), ...Object.keys(flags).map((flag) => new Option(inWords(flag), flag)));
byId("filters").oninput = byId("filters").onchange = update;
byId("filters").onsubmit = () => false;
byId("filters").onreset = () => setTimeout(() => sortBy(null));
byId("previous").onclick = () => turnTo(view.page - 1);
byId("next").onclick = () => turnTo(view.page + 1);
update();
