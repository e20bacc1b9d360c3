// The views. The address after "#" holds the view and its filters, so that Back and links work.

const PAGE = 60;
const classes = new Map(model.classes.map((each) => [each.target, each]));
const rows = [...samples.target.keys()].filter((row) => samples.target[row] >= 0);
const selected = new Set();
const nameOf = (row) => samples.starts[samples.start[row]] + samples.end[row];
const longName = (row) => nameOf(row).replace(/^\d+(#\d+)?$/, "sample $&");
const shortName = (row) => longName(row).split(/[/\\]/).pop();
const className = (index) => el("bdi", model.names[index]);
const isJudged = (row) => samples.label?.[row] >= 0 && samples.predicted?.[row] >= 0 && row % model.top === 0;
const isWrong = (row) => isJudged(row) && samples.label[row] !== samples.predicted[row];
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => (share >= 0.9995 ? ">99.9%" : `${+(100 * share).toFixed(1)}%`);
const address = (view, filters) => `#${view}?${new URLSearchParams(filters)}`;
const button = (text, onclick, more = {}) => el("button", { type: "button", onclick, ...more }, text);
const fill = (node, ...children) => node.replaceChildren(...present(children));

// Samples

function verdict(row) {
  const { target, label, predicted, confidence, score } = samples;
  if (!isWrong(row)) return el("small", className(target[row]), `, score\u00a0${+score[row].toPrecision(3)}`);
  return el("small.wrong", className(label[row]), " taken for ", className(predicted[row]),
    confidence[row] !== null && ` (${percent(confidence[row])})`,
    target[row] !== predicted[row] && ["; map of ", className(target[row])]);
}

function tick(row) {
  const onchange = ({ target }) => select([row], target.checked);
  return el("input", { type: "checkbox", "data-row": row, checked: selected.has(row), onchange, "aria-label": `Select ${nameOf(row)}` });
}

function select(some, on) {
  for (const row of some) on ? selected.add(row) : selected.delete(row);
  for (const box of $$("[data-row]")) box.checked = selected.has(+box.dataset.row);
  for (const each of $$(".needs-selection")) each.disabled = !selected.size;
  if ($("#selected")) $("#selected").textContent = `${number(selected.size)} selected`;
}

// `list` is what the arrow keys go through once the card is open.
function card(list, at, { key = (row) => row, tag, ticks } = {}) {
  const row = list[at];
  const open = el("button.open", { type: "button", title: nameOf(row), onclick: () => detail(list, at, key) },
    draw(pictures[key(row)]), tag && el("b", tag), el("span.name", el("bdi", shortName(row))), verdict(row));
  return el("div.card", open, ticks && tick(row));
}

const cards = (...children) => el("div.cards.arrows", children);
const strip = (list, options) => cards(list.map((_, at) => card(list, at, options)));

function enlarged(key) {
  const inputs = pictures[key]?.filter((part) => part.planes?.[0].input) ?? [];
  return el("div.large", inputs.length > 0 && el("div.plain", draw(inputs, true)), draw(pictures[key], true));
}

// The focus goes to the last button, which closes it. An `autofocus` attribute would race with the user's first keys.
function openDialog(dialog) {
  if (dialog.open) return;
  dialog.showModal();
  $$("button", dialog).at(-1).focus({ preventScroll: true });
}

function show(...content) {
  const dialog = $("#detail");
  fill(dialog, content);
  openDialog(dialog);
  dialog.scrollTop = 0;
  return dialog;
}

const closer = () => button("Close", () => $("#detail").close());

function detail(list, at, key) {
  const row = list[at], { target, label, predicted, confidence, score, strategy, outlier } = samples;
  const step = (by) => at + by in list && detail(list, at + by, key);
  const fact = (term, ...value) => [el("dt", term), el("dd", value)];
  const focused = $$("#detail button").indexOf(document.activeElement);
  const dialog = show(
    el("h2", el("bdi", longName(row))),
    enlarged(key(row)),
    key(row) !== row && el("p.hint", "This is the concept's own part of the map."),
    el("dl.facts",
      fact("Map of", el("a", { href: address("class", { class: target[row] }) }, className(target[row])), `, score ${score[row]}`),
      label?.[row] >= 0 && fact("Label", className(label[row])),
      predicted?.[row] >= 0 && fact("Predicted", className(predicted[row]), confidence[row] !== null && `, ${percent(confidence[row])}`),
      strategy[row] >= 0 && fact("Strategy", `${strategy[row]}, with outlier score ${outlier[row]}`)),
    el("div.bar", button("← Previous", () => step(-1), { disabled: at === 0 }),
      button("Next →", () => step(1), { disabled: at === list.length - 1 }),
      el("label", tick(row), " Select"), el("span", `${number(at + 1)} of ${number(list.length)}`), closer()));
  dialog.onkeydown = ({ key: pressed }) => void step({ ArrowLeft: -1, ArrowRight: 1 }[pressed]);
  const buttons = $$("button", dialog);
  (buttons[focused]?.disabled === false ? buttons[focused] : buttons.at(-1)).focus({ preventScroll: true });
}

function meanCard(target, index, title) {
  const key = `mean/${target}/${index}`, { averaged, size } = classes.get(target).strategies[index];
  if (!pictures[key]) return null;
  const of = averaged < size ? `of ${number(averaged)} among ${number(size)}` : `of ${count(size, "sample")}`;
  const caption = title ? `mean ${of}` : of;
  const onclick = () => (show(el("h2", `Mean map ${of}`), enlarged(key), el("div.bar", el("span"), closer())).onkeydown = null);
  return el("div.card.mean", el("button.open", { type: "button", onclick }, draw(pictures[key]), el("b", title ?? "Mean map"), el("small", caption)));
}

async function copyNames(some) {
  const dialog = $("#names"), area = $("textarea", dialog), form = $("select", dialog), status = $("[role=status]", dialog);
  const names = some.map(nameOf);
  $("h2", dialog).textContent = count(names.length, "name");
  area.value = form.value === "list" ? `[${names.map((name) => JSON.stringify(name)).join(", ")}]` : names.join("\n");
  form.onchange = () => copyNames(some);
  status.textContent = "";
  openDialog(dialog);
  try {
    await navigator.clipboard.writeText(area.value);
    status.textContent = "Copied to the clipboard.";
  } catch {
    area.focus();
    area.select();
    status.textContent = "The browser did not allow copying. Press Ctrl+C or ⌘C.";
  }
}

function actions(target, index) {
  const members = () => rows.filter((row) => samples.target[row] === target && samples.strategy[row] === index);
  const { size } = classes.get(target).strategies[index];
  return el("div.bar", el("a", { href: address("gallery", { class: target, strategy: index }) }, `Show all ${number(size)}`),
    button("Copy their names", () => copyNames(members())));
}

const examples = ({ examples: list, clustered }, most) =>
  list.slice(0, most).map((_, at) => card(list, at, { tag: clustered && at === 0 && "Prototype" }));

// Overview

function overview() {
  for (const place of $$("[data-suspect]")) {
    const [target, index] = place.dataset.suspect.split("/").map(Number);
    const usual = meanCard(target, index ? 0 : 1, "Largest other");
    fill(place, cards(meanCard(target, index, "This strategy"), usual, examples(classes.get(target).strategies[index], 4)), actions(target, index));
  }
  for (const place of $$("[data-samples]")) fill(place, strip(place.dataset.samples.split(",").map(Number)));
  for (const place of $$("[data-class]")) {
    const row = classes.get(+place.dataset.class).strategies[0].examples[0];
    if (pictures[row]?.[0].planes?.length === 1 || pictures[row]?.[0].signal) place.prepend(draw(pictures[row]));
  }
}

// A class

function classView(filters) {
  const each = classes.get(+(filters.get("class") ?? NaN)) ?? model.classes[0], { target, strategies } = each;
  const options = model.classes.map((other) => el("option", { value: other.target, selected: other === each }, model.names[other.target]));
  const onchange = (event) => (location.hash = address("class", { class: event.target.value }));
  const labelled = rows.filter((row) => isJudged(row) && samples.label[row] === target);
  const missed = labelled.filter(isWrong).length;
  const shares = (concepts) => concepts.map(([channel, share]) => `channel ${channel} (${percent(share)})`).join(", ");
  const strategyView = (strategy, index) => el("article", { id: `strategy-${index}`, tabindex: -1, class: strategy.suspect && "finding" },
    el("h3", strategy.clustered ? `Strategy ${index}` : "All samples",
      el("small", count(strategy.size, "sample"), strategies.length > 1 && `, ${percent(strategy.size / each.size)} · separation ${strategy.separation.toFixed(2)}`),
      strategy.suspect && el("small.badge", "stands apart")),
    strategy.concepts.length > 0 && el("p.hint", `Relies on ${shares(strategy.concepts)}.`),
    cards(meanCard(target, index), examples(strategy, 5)),
    strategy.clustered && actions(target, index));
  const conceptView = ([channel, share]) => {
    const key = (row) => (pictures[`concept/${channel}/${row}`] ? `concept/${channel}/${row}` : row);
    const list = model.topSamples[channel], isOwn = list.every((row) => key(row) !== row);
    return el("article", el("h3", `Channel ${channel}`,
      el("small", `${percent(share)} of this class's relevance · ${isOwn ? "its own part of each map" : "whole maps"}`)), strip(list, { key }));
  };
  fill($("#view-class"),
    el("div.title", el("h1", { tabindex: -1 }, className(target)), el("label", "Class ", el("select", { id: "which", onchange }, options))),
    el("p.lead", el("a", { href: address("gallery", { class: target }) }, count(each.size, "map")), ". ",
      labelled.length > 0 && [`Of ${count(labelled.length, "sample")} with this label, the model gets `,
        missed ? el("a", { href: address("gallery", { label: target, outcome: "wrong" }) }, `${number(missed)} wrong`) : "none wrong", "."]),
    el("section", el("h2", strategies[0].clustered ? "Strategies" : "Samples"),
      strategies.length > 1 && el("div.sizes", { "aria-hidden": true }, strategies.map(({ size, suspect }, index) =>
        el("span", { style: `flex:${size}`, class: suspect && "suspect" }, String(index)))),
      strategies.map(strategyView)),
    each.concepts.length > 0 && el("section", el("h2", "Concepts"),
      el("p.hint", "The channels of ", el("code", model.layer), " that this class relies on, each with the samples, of any class, in which it has the largest share."),
      each.concepts.map(conceptView)),
    each.outliers.length > 0 && el("section", el("h2", "Outliers", el("a.more", { href: address("gallery", { class: target, sort: "strangest" }) }, "More")),
      el("p.hint", "The samples whose maps are least like the others."), strip(each.outliers)));
}

// Gallery

const descending = (column) => (a, b) => (column[b] ?? -1) - (column[a] ?? -1);
const byName = new Intl.Collator("en", { numeric: true }).compare;
const hasStrategies = model.classes[0]?.strategies[0].clustered;
const SORTS = {
  "": ["As exported", (a, b) => a - b],
  name: ["Name", (a, b) => byName(nameOf(a), nameOf(b))],
  highest: ["Highest score", descending(samples.score)],
  lowest: ["Lowest score", (a, b) => samples.score[a] - samples.score[b]],
  ...(hasStrategies && { strangest: ["Strangest", descending(samples.outlier)] }),
  ...(samples.confidence && { surest: ["Most confident", descending(samples.confidence)] }),
};
const TESTS = {
  search: (row, value) => nameOf(row).toLowerCase().includes(value.toLowerCase()),
  class: (row, value) => samples.target[row] === +value,
  strategy: (row, value) => samples.strategy[row] === +value,
  label: (row, value) => isJudged(row) && samples.label[row] === +value,
  predicted: (row, value) => isJudged(row) && samples.predicted[row] === +value,
  outcome: (row, value) => isJudged(row) && isWrong(row) === (value === "wrong"),
  only: (row, value) => (value === "selected" ? selected.has(row) : row in pictures),
};

function gallery(filters) {
  const value = (key) => filters.get(key) ?? "";
  const change = (changes) => {
    for (const [key, to] of Object.entries({ page: "", ...changes })) to === "" ? filters.delete(key) : filters.set(key, to);
    location.replace(address("gallery", filters));
  };
  const menu = (key, title, choices, also) => el("label", title, el("select",
    { id: `by-${key}`, disabled: choices.length < 2, onchange: ({ target }) => change({ [key]: target.value, ...also }) },
    choices.map(([choice, text]) => el("option", { value: choice, selected: `${choice}` === value(key) }, text))));
  const any = (choices) => [["", "All"], ...choices];
  const strategies = (value("class") && hasStrategies && classes.get(+value("class"))?.strategies) || [];

  const tests = Object.entries(TESTS).filter(([key]) => value(key)).map(([key, test]) => [test, value(key)]);
  const found = rows.filter((row) => tests.every(([test, wanted]) => test(row, wanted)));
  const drawn = found.filter((row) => row in pictures).length, order = (SORTS[value("sort")] ?? SORTS[""])[1];
  found.sort(value("sort") ? order : (a, b) => (b in pictures) - (a in pictures));
  const onlyDrawn = address("gallery", { ...Object.fromEntries(filters), only: "pictures", page: 0 });
  const pages = Math.ceil(found.length / PAGE), page = Math.max(0, Math.min(+value("page") || 0, pages - 1));
  const turn = (text, by) => button(text, () => { change({ page: page + by }); scrollTo(0, 0); }, { id: `turn${by}`, disabled: !(page + by >= 0 && page + by < pages) });

  fill($("#view-gallery"),
    el("h1", { tabindex: -1 }, "Gallery"),
    el("div.filters",
      el("label", "Name", el("input", { id: "by-search", type: "search", value: value("search"), placeholder: "Contains…",
        onchange: ({ target }) => change({ search: target.value }) })),
      menu("class", "Map of", any(model.classes.map(({ target }) => [target, model.names[target]])), { strategy: "" }),
      hasStrategies && menu("strategy", "Strategy", any(strategies.map(({ size }, index) => [index, `${index} (${number(size)})`]))),
      samples.predicted && [menu("label", "Label", any(Object.entries(model.names))), menu("predicted", "Predicted", any(Object.entries(model.names))),
        menu("outcome", "Outcome", any([["wrong", "Wrong"], ["right", "Right"]]))],
      menu("only", "Show", any([["pictures", "With a picture"], ["selected", "Selected"]])),
      menu("sort", "Sort by", Object.entries(SORTS).map(([key, [text]]) => [key, text]))),
    el("div.bar.selection",
      el("span", { id: "found" }, el("b", count(found.length, "sample")),
        drawn < found.length && [", ", drawn ? el("a", { href: onlyDrawn }, `${number(drawn)} with a picture`) : "none with a picture",
          drawn > 0 && !value("sort") && ", which come first"],
        tests.length > 0 && [" · ", el("a", { href: "#gallery" }, "Clear filters")]),
      el("small", { id: "selected", role: "status" }),
      button(`Select all ${number(found.length)}`, () => select(found, true), { disabled: !found.length }),
      button("Select none", () => select([...selected], false), { class: "needs-selection" }),
      button("Copy names", () => copyNames([...selected].sort((a, b) => a - b)), { class: "needs-selection main" })),
    cards(found.slice(page * PAGE, (page + 1) * PAGE).map((_, at) => card(found, page * PAGE + at, { ticks: true }))),
    pages > 1 && el("div.bar.pages", turn("← Previous", -1), `Page ${number(page + 1)} of ${number(pages)}`, turn("Next →", 1)));
  select([]);
}

// Getting around

let current;
const scrolled = {};

function route() {
  const [asked, query] = location.hash.slice(1).split("?"), filters = new URLSearchParams(query);
  const view = classes.size && ["class", "gallery"].includes(asked) ? asked : "overview", focused = document.activeElement.id;
  scrolled[current] = scrollY;
  for (const dialog of $$("dialog")) dialog.close();
  ({ class: classView, gallery })[view]?.(filters);
  for (const each of $$("main > div")) each.hidden = each.id !== `view-${view}`;
  for (const link of $$("nav a")) link.setAttribute("aria-current", link.hash === `#${view}` ? "page" : "false");
  const again = view === current && document.getElementById(focused);
  if (current) (again && !again.disabled ? again : $(`#view-${view} h1`)).focus({ preventScroll: true });
  if (current && !again) scrollTo(0, view === "overview" ? scrolled.overview ?? 0 : 0);
  const wanted = view === "class" && document.getElementById(`strategy-${filters.get("strategy")}`);
  if (wanted) {
    wanted.scrollIntoView();
    wanted.focus({ preventScroll: true });
  }
  current = view;
}

// The arrow keys move to the nearest card or cell in their direction.
function move(event) {
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  const group = way && !event.altKey && !event.metaKey && event.target.closest?.(".arrows");
  if (!group) return;
  const from = event.target.getBoundingClientRect();
  const distance = (node) => {
    const to = node.getBoundingClientRect(), x = to.left - from.left, y = to.top - from.top;
    const along = x * way[0] + y * way[1];
    return along > 5 ? along + 10 * Math.abs(x * way[1] + y * way[0]) : Infinity;
  };
  const ahead = $$(event.target.tagName, group).filter((node) => distance(node) < Infinity);
  ahead.sort((a, b) => distance(a) - distance(b))[0]?.focus();
  if (ahead.length) event.preventDefault();
}

const slider = $("#overlay input"), parts = Object.values(pictures).flat();
slider.oninput = () => document.body.style.setProperty("--strength", slider.value / 100);
slider.oninput();
$("#overlay").hidden = !parts.some((part) => part.traces || part.words || (part.signal ?? part.planes?.[0])?.input);
document.body.classList.toggle("wide", parts.some((part) => part.planes?.length !== 1));
addEventListener("keydown", move);
addEventListener("hashchange", route);
overview();
route();
