// Draw the open picture in a dialog, over the view that it was opened from.

// Return the key of the open picture, unless the address names none that this report has.
function openKey() {
  const key = state.open;
  const exists = pictures.has(key) || (/^\d+$/.test(key) && hasMap(key));
  return exists ? key : undefined;
}

// Return the keys that Previous and Next go through.
function openList() {
  const keys = shownView().lists().get(state.in) ?? [];
  return keys.includes(state.open) ? keys : [state.open];
}

function stepThroughList(step) {
  const keys = openList();
  const key = keys[keys.indexOf(state.open) + step];
  if (key !== undefined && !isGoingBack) {
    change({ open: key });
  }
}

function drawDetail() {
  const dialog = find("#detail");
  const key = openKey();
  if (key === undefined) {
    dialog.close();
    return;
  }
  if (!dialog.open || dialog.dataset.key !== key) {
    dialog.dataset.key = key;
    fill(find("#detail-content"), isMeanKey(key) ? meanDetail(key) : sampleDetail(key));
    openDialog(dialog);
    dialog.scrollTop = 0;
    drawDetailBar(key);
  }
}

function drawDetailBar(key) {
  const keys = openList();
  const index = keys.indexOf(key);
  const focused = document.activeElement;
  find("#previous").disabled = index === 0;
  find("#next").disabled = index === keys.length - 1;
  find("#position").textContent = `${formatNumber(index + 1)} of ${formatNumber(keys.length)}`;
  fill(find("#detail-select"), !isMeanKey(key) && [checkbox(rowOfKey(key)), " Select"]);
  if (focused.disabled || !focused.isConnected) {
    find("#detail .close").focus({ preventScroll: true });
  }
}

// An image or a volume is shown twice: as it is, and under its map.
function enlarged(key) {
  const parts = pictures.get(key);
  const look = { isLarge: true, search: state.search };
  const inputs = parts?.filter((part) => part.planes?.[0].input) ?? [];
  const plain = inputs.length > 0 && element("div.plain", drawPicture(inputs, look));
  return element("div.large", plain, drawPicture(parts, look));
}

function fact(term, ...value) {
  return [element("dt", term), element("dd", value)];
}

function targetFact(target) {
  return target !== NO_CLASS && fact("Map of", link({ view: "class", class: target }, className(target)));
}

function meanDetail(key) {
  const { target, number } = groupOfMean(key);
  const facts = element("dl.facts", targetFact(target), number !== undefined && fact("Strategy", number));
  return [element("h2", `Mean map ${meanCaption(key)}`), enlarged(key), facts];
}

function sampleDetail(key) {
  const row = rowOfKey(key);
  const { target, label, predicted, score, strategy, outlier } = samples;
  const scoreTitle = model.score[0].toUpperCase() + model.score.slice(1);
  return [
    element("h2", element("bdi", longName(row))),
    enlarged(key),
    key.startsWith("concept/") && element("p.hint", "This is the concept's own part of the map."),
    element(
      "dl.facts",
      targetFact(target[row]),
      fact(scoreTitle, formatScore(score[row], 4)),
      label?.[row] >= 0 && fact("Label", className(label[row])),
      predicted?.[row] >= 0 && fact("Predicted", className(predicted[row]), confidenceNote(row)),
      strategy[row] >= 0 && fact("Strategy", `${strategy[row]}, with outlier score ${outlier[row]}`),
    ),
  ];
}

// The dialog stays until the state says that it is closed, so that nothing under it is clicked meanwhile.
function closeByState(event) {
  event.preventDefault();
  closePicture();
}

function onDetailKey(event) {
  if (!find("#detail").open || event.altKey || event.metaKey) {
    return;
  }
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.key === "Escape") {
    closeByState(event);
  } else if (step && event.target.type !== "range") {
    stepThroughList(step);
  }
}

function setUpDetail() {
  const dialog = find("#detail");
  find("#previous").onclick = () => stepThroughList(-1);
  find("#next").onclick = () => stepThroughList(1);
  find(".close", dialog).onclick = closeByState;
  dialog.oncancel = closeByState;
  // A browser may close a dialog without asking.
  dialog.onclose = () => {
    if (!dialog.open && openKey() !== undefined) {
      closePicture();
    }
  };
  addEventListener("keydown", onDetailKey);
}
