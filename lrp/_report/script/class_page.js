// Draw the page of one class: a summary, its strategies, its concepts and its outliers.

const STRIP_LENGTH = 6;

function shownClass() {
  return classes.get(state.class) ?? model.classes[0];
}

// Return the keys of each row of cards on the page, by the row's name.
function classLists() {
  const { target, strategies, concepts, outliers } = shownClass();
  const withMean = (meanKey, examples) => {
    const keys = examples.map(String);
    return (pictures.has(meanKey) ? [meanKey, ...keys] : keys).slice(0, STRIP_LENGTH);
  };

  const lists = new Map();
  strategies.forEach((strategy, number) => {
    lists.set(`strategy-${number}`, withMean(`mean/${target}/${number}`, strategy.examples));
  });
  if (strategies.length === 1) {
    lists.set("summary", lists.get("strategy-0"));
  } else {
    lists.set("summary", withMean(`mean/${target}`, strategies.map((strategy) => strategy.examples[0])));
  }
  for (const concept of concepts) {
    lists.set(`concept-${concept.channel}`, concept.rows.map((row) => conceptKey(concept.channel, row)));
  }
  lists.set("outliers", outliers.map(String));
  return lists;
}

// Return the key of a concept's own part of a map, or else that of the whole map.
function conceptKey(channel, row) {
  const key = `concept/${channel}/${row}`;
  return pictures.has(key) ? key : String(row);
}

function drawClassPage() {
  const found = shownClass();
  const lists = classLists();
  fill(find("#view-class h1"), className(found.target));
  showValue(find("#which"), String(found.target));
  fill(
    find("#class-sections"),
    summarySection(found, lists),
    found.strategies.length > 1 && strategiesSection(found, lists),
    found.concepts.length > 0 && conceptsSection(found, lists),
    found.outliers.length > 0 && outliersSection(found, lists),
  );
}

function summarySection(found, lists) {
  const { target, size, strategies, words } = found;
  const isOneStrategy = model.clustered && strategies.length === 1;
  return element(
    "section",
    { id: "summary" },
    element("h2", "Summary"),
    element(
      "p",
      link({ view: "gallery", class: target }, formatCount(size, "map")),
      strategiesPhrase(found),
      ". ",
      accuracySentence(target),
    ),
    words.length > 0 && dominantWordsNote(found),
    isOneStrategy && channelsNote(strategies[0]),
    strip(lists.get("summary"), "summary", summaryTags(found)),
    isOneStrategy && strategyActions(found, 0),
  );
}

function strategiesPhrase({ target, strategies }) {
  if (!model.clustered) {
    return "";
  }
  if (strategies.length === 1) {
    return " in one strategy, since no separate groups were found";
  }
  const apart = [...strategies.keys()].filter((number) => strategies[number].apart);
  const links = apart.map((number) => link({ view: "class", class: target, strategy: number }, `strategy ${number}`));
  const verb = apart.length === 1 ? "stands" : "stand";
  return [` in ${strategies.length} strategies`, apart.length > 0 && [", of which ", inWords(links), ` ${verb} apart`]];
}

function accuracySentence(target) {
  const labelled = rows.filter((row) => isJudged(row) && samples.label[row] === target);
  if (labelled.length === 0) {
    return "";
  }
  const missed = labelled.filter(isWrong).length;
  const mistakes = link({ view: "gallery", label: target, outcome: "wrong" }, `${formatNumber(missed)} wrong`);
  return [
    `Of ${formatCount(labelled.length, "sample")} with this label, the model gets `,
    missed > 0 ? mistakes : "none wrong",
    ".",
  ];
}

function dominantWordsNote({ target, words }) {
  const shares = words.map(([word, share]) => [
    link({ view: "gallery", class: target, search: `"${word}"` }, "“", element("bdi", word), "”"),
    ` in ${formatPercent(share)}`,
  ]);
  return element(
    "p.note",
    "In many of these texts, one word holds most of the positive relevance: ",
    inWords(shares),
    ". Check that it should.",
  );
}

function summaryTags({ strategies }) {
  if (!model.clustered) {
    return {};
  }
  const tagOf = (number) => (strategies.length === 1 ? "Prototype" : `Prototype of strategy ${number}`);
  return Object.fromEntries(strategies.map(({ examples }, number) => [examples[0], tagOf(number)]));
}

function channelsNote({ channels }) {
  const shares = channels.map(([channel, share]) => `concept ${channel} (${formatPercent(share)})`);
  return shares.length > 0 && element("p.hint", `Relies on ${shares.join(", ")}.`);
}

function strategyActions({ target, strategies }, number) {
  const members = () => rows.filter((row) => samples.target[row] === target && samples.strategy[row] === number);
  return element(
    "div.bar",
    link({ view: "gallery", class: target, strategy: number }, `Show all ${formatNumber(strategies[number].size)}`),
    element("button", { type: "button", onclick: () => copyNames(members()) }, "Copy their names"),
  );
}

function strategiesSection(found, lists) {
  const sizes = found.strategies.map(({ size, apart }, number) =>
    element(apart ? "span.apart" : "span", { style: `flex:${size}` }, number),
  );
  return element(
    "section",
    { id: "strategies" },
    element("h2", "Strategies"),
    element(
      "p.hint",
      "A strategy is a group of similar maps. One that stands apart may be a harmless subgroup or a shortcut: " +
        "the maps alone cannot tell.",
    ),
    element("div.sizes", { "aria-hidden": true }, sizes),
    found.strategies.map((_, number) => strategyArticle(found, number, lists)),
  );
}

function strategyArticle(found, number, lists) {
  const strategy = found.strategies[number];
  const name = `strategy-${number}`;
  const size = `${formatCount(strategy.size, "sample")}, ${formatPercent(strategy.size / found.size)}`;
  return element(
    strategy.apart ? "article.apart" : "article",
    { id: name, tabindex: -1 },
    element(
      "h3",
      `Strategy ${number}`,
      element("small", `${size} · separation ${strategy.separation.toFixed(2)}`),
      strategy.apart && element("small.badge", "stands apart"),
    ),
    channelsNote(strategy),
    strip(lists.get(name), name, { [strategy.examples[0]]: "Prototype" }),
    strategyActions(found, number),
  );
}

function conceptsSection({ concepts }, lists) {
  const articles = concepts.map(({ channel, share }) => {
    const name = `concept-${channel}`;
    const keys = lists.get(name);
    const shown = keys.every((key) => key.startsWith("concept/")) ? "its own part of each map" : "whole maps";
    const facts = element("small", `${formatPercent(share)} of the relevance · ${shown}`);
    return element("article", element("h3", `Concept ${channel}`, facts), strip(keys, name));
  });
  return element(
    "section",
    { id: "concepts" },
    element("h2", "Concepts"),
    element(
      "p.hint",
      "A concept is one channel of the layer ",
      element("code", model.layer),
      ". These maps rely most on the following, each shown where its share among them is largest.",
    ),
    articles,
  );
}

function outliersSection({ target }, lists) {
  const more = link({ view: "gallery", class: target, sort: "strangest" }, "More");
  more.classList.add("more");
  return element(
    "section",
    { id: "outliers" },
    element("h2", "Outliers", more),
    element("p.hint", "The samples whose maps are least like the others."),
    strip(lists.get("outliers"), "outliers"),
  );
}

function classChoices() {
  return model.classes.map(({ target }) => [String(target), model.names[target]]);
}

function setUpClassPage() {
  const menu = find("#which");
  fillMenu(menu, classChoices());
  menu.closest("label").hidden = classes.size < 2;
  menu.oninput = () => change({ class: menu.value, strategy: "" });
}

const classPage = {
  draw: drawClassPage,
  lists: classLists,
  anchor: () => document.getElementById(`strategy-${state.strategy}`),
};
