// Read the data that script_data.py and selection.py wrote into the page. It never changes.
//
// A row is the index of one map in the export. A key names a picture:
// "ROW", "concept/CHANNEL/ROW", "mean/CLASS" or "mean/CLASS/STRATEGY".

const NO_CLASS = -1;

function readData(name) {
  return JSON.parse(document.getElementById(`data-${name}`).textContent);
}

const samples = readData("samples");
const model = readData("model");
const pictures = new Map(Object.entries(readData("pictures")));
const classes = new Map(model.classes.map((found) => [String(found.target), found]));
const rows = [...samples.target.keys()].filter(hasMap);

function hasMap(row) {
  return Number.isInteger(samples.target[row]);
}

function isDrawn(row) {
  return pictures.has(String(row));
}

function isMeanKey(key) {
  return key.startsWith("mean/");
}

// Return the row of a key that is not a mean's.
function rowOfKey(key) {
  return Number(key.split("/").at(-1));
}

// Return the name that `maps[names]` takes.
function sourceName(row) {
  return samples.starts[samples.start[row]] + samples.end[row];
}

// Return the name that the page shows. A sample that came from Python has only a number, which gets a word.
function longName(row) {
  return sourceName(row).replace(/^\d+(#\d+)?$/, "sample $&");
}

function shortName(row) {
  return longName(row).split(/[/\\]/).at(-1);
}

// Tell whether a row has a label and a prediction. A sample with several rows counts once.
function isJudged(row) {
  return samples.label?.[row] >= 0 && samples.predicted?.[row] >= 0 && row % model.top === 0;
}

function isWrong(row) {
  return isJudged(row) && samples.label[row] !== samples.predicted[row];
}
