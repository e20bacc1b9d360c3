// Draw cards, which are small pictures with a caption. A click on one opens it.

function className(index) {
  return element("bdi", model.names[index]);
}

function confidenceNote(row) {
  const doubt = samples.doubt[row];
  return doubt !== null && ` (${formatConfidence(1 - doubt)})`;
}

// Return the class and strategy of a mean, with how many samples were averaged and how many there are.
function groupOfMean(key) {
  const [, target, number] = key.split("/");
  const found = classes.get(target);
  const strategies = number === undefined ? found.strategies : [found.strategies[number]];
  const total = (field) => strategies.reduce((sum, strategy) => sum + strategy[field], 0);
  return { target: found.target, number, averaged: total("averaged"), size: total("size") };
}

function meanCaption(key) {
  const { averaged, size } = groupOfMean(key);
  const among = averaged < size ? ` among ${formatNumber(size)}` : "";
  return `of ${formatCount(averaged, "sample")}${among}`;
}

// `list` names the list that Previous and Next go through once the card is open.
function cardButton(key, list, ...caption) {
  const picture = drawPicture(pictures.get(key), { search: state.search });
  return element("button.open", { type: "button", onclick: () => openPicture(key, list) }, picture, caption);
}

function meanCard(key, list) {
  return element("div.card.mean", cardButton(key, list, element("b", "Mean map"), element("small", meanCaption(key))));
}

function sampleCard(key, list, { tag, hasCheckbox } = {}) {
  const row = rowOfKey(key);
  const target = samples.target[row];
  const score = `${model.score}\u00a0${formatScore(samples.score[row], 3)}`;
  const button = cardButton(
    key,
    list,
    tag && element("b", tag),
    element("span.name", element("bdi", shortName(row))),
    element("small.explained", target !== NO_CLASS && ["Map of ", className(target), ", "], score),
    isWrong(row) && mistakeCaption(row),
  );
  button.title = longName(row);
  return element("div.card", button, hasCheckbox && checkbox(row));
}

function mistakeCaption(row) {
  const label = className(samples.label[row]);
  return element("small.wrong", label, " taken for ", className(samples.predicted[row]), confidenceNote(row));
}

// Draw a row of cards. `tags` has a heading for some of the keys.
function strip(keys, list, tags = {}) {
  const cards = keys.map((key) => (isMeanKey(key) ? meanCard(key, list) : sampleCard(key, list, { tag: tags[key] })));
  return element("div.cards.arrows", cards);
}
