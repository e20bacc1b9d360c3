// Draw the gallery, which lists all samples, to filter, sort and select.
//
// Its field and menus are in the template and are never replaced, so they keep the focus, the caret and what is typed.

const PAGE_LENGTH = 60;

const compareText = new Intl.Collator("en", { numeric: true }).compare;

// The name on a card comes first, and then its folder.
function byName(a, b) {
  return compareText(shortName(a), shortName(b)) || compareText(longName(a), longName(b));
}

function byHighestScore(a, b) {
  return samples.score[b] - samples.score[a];
}

// Many confidences are exactly 1, and their scores still differ.
function byConfidence(a, b) {
  return (samples.doubt[a] ?? 1) - (samples.doubt[b] ?? 1) || byHighestScore(a, b);
}

// The orders that this export has the data for, by their value in the address.
const SORTS = new Map([
  ["name", { title: "Name", compare: byName }],
  ["highest", { title: `Highest ${model.score}`, compare: byHighestScore }],
  ["lowest", { title: `Lowest ${model.score}`, compare: (a, b) => byHighestScore(b, a) }],
]);
if (model.clustered) {
  SORTS.set("strangest", { title: "Strangest", compare: (a, b) => samples.outlier[b] - samples.outlier[a] });
}
if (rows.some((row) => samples.predicted?.[row] >= 0)) {
  SORTS.set("surest", { title: "Most confident", compare: byConfidence });
}

const sortedRows = new Map(); // all rows in each order, filled on demand

const hasOutcomes = rows.some(isJudged);

// The menus that filter, by their key in the address. `choices` returns pairs of a value and a text, and `test` takes
// a value and returns a function that tells whether a row passes.
const FILTERS = {
  class: {
    choices: classChoices,
    test: (value) => (row) => samples.target[row] === Number(value),
  },
  strategy: {
    choices: strategyChoices,
    test: (value) => (row) => samples.strategy[row] === Number(value),
  },
  label: {
    choices: () => (hasOutcomes ? labelChoices() : []),
    test: (value) => (row) => isJudged(row) && samples.label[row] === Number(value),
  },
  predicted: {
    choices: () => (hasOutcomes ? labelChoices() : []),
    test: (value) => (row) => isJudged(row) && samples.predicted[row] === Number(value),
  },
  outcome: {
    choices: () => (hasOutcomes ? [["wrong", "Wrong"], ["right", "Right"]] : []),
    test: (value) => (row) => isJudged(row) && isWrong(row) === (value === "wrong"),
  },
  only: {
    choices: () => [["drawn", "Drawn"], ["selected", "Selected"]],
    test: (value) => (value === "drawn" ? isDrawn : isAmong(selectedRows())),
  },
};

function isAmong(someRows) {
  return (row) => someRows.has(row);
}

function labelChoices() {
  return Object.entries(model.names).filter(([index]) => Number(index) !== NO_CLASS);
}

// Each class numbers its own strategies, so they can be chosen only within one.
function strategyChoices() {
  const found = classes.size === 1 ? model.classes[0] : classes.get(state.class);
  if (!found || !model.clustered) {
    return [];
  }
  return found.strategies.map(({ size }, number) => [String(number), `${number} (${formatNumber(size)})`]);
}

// Return the value of a filter, or "" if it is off. What its menu could not show is off, so no filter is ever hidden.
function filterValue(key) {
  return FILTERS[key].choices().some(([value]) => value === state[key]) ? state[key] : "";
}

function activeTests() {
  const keys = Object.keys(FILTERS).filter(filterValue);
  const tests = keys.map((key) => FILTERS[key].test(state[key]));
  if (state.search?.trim()) {
    tests.push(searchTest(state.search));
  }
  return tests;
}

// Return the rows that pass the filters, in the chosen order.
function foundRows() {
  const tests = activeTests();
  const passes = (row) => tests.every((test) => test(row));
  if (SORTS.has(state.sort)) {
    return rowsInOrder(state.sort).filter(passes);
  }
  // Without a chosen order, the sample with exactly the name that was typed comes first, then those that are drawn.
  const typed = normalised(state.search ?? "");
  const isNamed = (row) => typed !== "" && [sourceName(row), shortName(row)].some((name) => normalised(name) === typed);
  const found = rows.filter(passes);
  return [...new Set([...found.filter(isNamed), ...found.filter(isDrawn), ...found])];
}

function rowsInOrder(sort) {
  if (!sortedRows.has(sort)) {
    // Sorting is stable, so ties stay in the order of their names.
    const start = sort === "name" ? rows : rowsInOrder("name");
    sortedRows.set(sort, [...start].sort(SORTS.get(sort).compare));
  }
  return sortedRows.get(sort);
}

function drawGallery() {
  const found = foundRows();
  const pageCount = Math.max(1, Math.ceil(found.length / PAGE_LENGTH));
  const page = Math.max(1, Math.min(parseInt(state.page) || 1, pageCount));
  const onPage = found.slice((page - 1) * PAGE_LENGTH, page * PAGE_LENGTH);

  drawControls();
  drawFoundCount(found);
  fill(find("#found-cards"), onPage.map((row) => sampleCard(String(row), undefined, { hasCheckbox: true })));
  drawPageTurner(page, pageCount);
}

function drawControls() {
  showValue(find("#by-search"), state.search ?? "");
  showValue(find("#by-sort"), SORTS.has(state.sort) ? state.sort : "");

  const strategyMenu = find("#by-strategy");
  const strategies = strategyChoices();
  if (strategyMenu.dataset.choices !== String(strategies)) {
    strategyMenu.dataset.choices = String(strategies);
    fillMenu(strategyMenu, [["", "All"], ...strategies]);
  }
  strategyMenu.disabled = strategies.length === 0;
  for (const key of Object.keys(FILTERS)) {
    showValue(find(`#by-${key}`), filterValue(key));
  }
}

function drawFoundCount(found) {
  const { search, sort } = state;
  const drawnCount = found.filter(isDrawn).length;
  const onlyDrawn = { ...parseAddress(viewAddress()), only: "drawn", page: "" };
  const drawnNote = drawnCount > 0 ? link(onlyDrawn, `${formatNumber(drawnCount)} drawn`) : "none drawn";
  fill(
    find("#found"),
    element("b", formatCount(found.length, "sample")),
    drawnCount < found.length && [", ", drawnNote, drawnCount > 0 && !SORTS.has(sort) && ", which come first"],
    activeTests().length > 0 && [" · ", link({ view: "gallery", sort }, "Clear filters")],
  );
  find("#search-limit").hidden = !(search?.trim() && model.kinds.includes("text") && !rows.every(isDrawn));
  find("#select-all").textContent = `Select all ${formatNumber(found.length)}`;
  find("#select-all").disabled = found.length === 0;
}

function drawPageTurner(page, pageCount) {
  const turn = (text, toPage) => {
    const button = element("button", { type: "button", onclick: () => go({ ...state, page: toPage }) }, text);
    button.disabled = toPage < 1 || toPage > pageCount;
    return button;
  };
  const position = `Page ${formatNumber(page)} of ${formatNumber(pageCount)}`;
  fill(find("#pages"), pageCount > 1 && [turn("← Previous", page - 1), position, turn("Next →", page + 1)]);
}

function setUpGallery() {
  for (const [key, filter] of Object.entries(FILTERS)) {
    fillMenu(find(`#by-${key}`), [["", "All"], ...filter.choices()]);
  }
  fillMenu(find("#by-sort"), [["", "As exported"], ...[...SORTS].map(([key, { title }]) => [key, title])]);
  for (const key of ["label", "predicted", "outcome"]) {
    find(`#by-${key}`).closest("label").hidden = !hasOutcomes;
  }
  find("#by-class").closest("label").hidden = classes.size < 2;
  find("#by-strategy").closest("label").hidden = !model.clustered;

  // "input" comes with each key, where "change" would wait for the next click and redraw the cards under it.
  find(".filters").oninput = ({ target: control }) => {
    const changes = { [control.name]: control.value, page: "" };
    if (control.name === "class") {
      changes.strategy = "";
    }
    change(changes);
  };
  find("#select-all").onclick = () => select(foundRows(), true);
  find("#select-none").onclick = () => change({ selected: "" });
  find("#copy-selected").onclick = () => copyNames([...selectedRows()]);
}

const gallery = {
  draw: drawGallery,
  lists: () => new Map([[undefined, foundRows().map(String)]]), // its only list needs no name
  anchor: () => null,
};
