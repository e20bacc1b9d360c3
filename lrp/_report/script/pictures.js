// Draw the pictures that encoding.py wrote. A picture has a part for each input of the model.

const CARD_BARS = 6;
const CARD_WORDS = 24;
const CARD_VARIABLES = 8; // with more, a card has no room for their names
const CARD_PADDING_SHARE = 0.1; // from which a card mentions the padding
const TRACE_ROW_HEIGHT = 320; // a trace takes 256 of these units

const DRAW_PART = {
  image: drawPlanes, volume: drawPlanes, video: drawPlanes, signal: drawSignal, table: drawBars, text: drawWords,
};

// `look.isLarge` is for an open picture, and `look.search` is what to point out in a text.
function drawPicture(parts, look = {}) {
  if (!parts) {
    return element("div.picture.absent", "not drawn");
  }
  const drawn = parts.map((part) => [part.title && element("small", part.title), DRAW_PART[part.kind](part, look)]);
  return element("div.picture", drawn);
}

// Tell whether a part shows its input too, so that the slider has something to fade.
function hasInput(part) {
  const plane = part.signal ?? part.planes?.[0];
  return Boolean(part.traces || part.words || plane?.input);
}

function largestMagnitude(values) {
  return Math.max(0, ...values.map(Math.abs)) || 1;
}

function drawWebp(className, content) {
  return element(`img.${className}`, { src: `data:image/webp;base64,${content}`, alt: "" });
}

// Lay a map over its input.
function drawLayers({ heat, input, size }, ratio) {
  const layers = element(
    "div.layers",
    { style: `--ratio:${ratio}` },
    input && drawWebp("input", input),
    drawWebp("heat", heat),
  );
  layers.classList.toggle("both", Boolean(input));
  layers.classList.toggle("coarse", Math.max(...size) <= 64);
  return layers;
}

function drawPlanes(part) {
  const planes = part.planes.map((plane) => {
    const [width, height] = plane.size;
    const ratio = Math.min(4, Math.max(1 / 4, width / height));
    const caption = plane.caption && element("small", plane.caption);
    return element("div", { style: `--ratio:${ratio}` }, drawLayers(plane, ratio), caption);
  });
  return element("div.planes", planes);
}

function drawSignal(part, { isLarge }) {
  const layers = drawLayers(part.signal, Math.max(1.5, 4 - part.variables / 3));
  if (part.traces) {
    layers.classList.add("both");
    layers.append(drawTraces(part.traces, part.variables));
  }
  const hasNames = part.names?.length > 0 && (isLarge || part.variables <= CARD_VARIABLES);
  const names = hasNames && element("div.variables", part.names.map((name) => element("small", { title: name }, name)));
  const strongest = part.strongest && element("span", "strongest: ", element("bdi", part.strongest));
  const steps = isLarge && element("span", `${formatCount(part.steps, part.unit ?? "time step")} →`);
  const assumed = isLarge && part.assumed && element("span", "The letters' order is assumed.");
  const signal = element("div.signal", names, layers, element("small.axis", strongest, assumed, steps));
  signal.style.setProperty("--named", hasNames ? part.variables : 0);
  return signal;
}

// `encoded` has a byte for each step, of one variable after another.
function drawTraces(encoded, variables) {
  const heights = Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
  const length = heights.length / variables;
  const lines = [];
  for (let variable = 0; variable < variables; variable++) {
    const bottom = (variable + 0.9) * TRACE_ROW_HEIGHT;
    const trace = heights.slice(variable * length, (variable + 1) * length);
    const points = trace.map((height, step) => `${step + 0.5},${bottom - height}`);
    lines.push(element("polyline", { points: points.join(" ") }));
  }
  const viewBox = `0 0 ${length} ${variables * TRACE_ROW_HEIGHT}`;
  return element("svg", { viewBox, preserveAspectRatio: "none" }, lines);
}

function drawBars({ bars: labels, values }, { isLarge }) {
  const limit = largestMagnitude(values);
  const shown = isLarge ? labels : labels.slice(0, CARD_BARS);
  const bars = shown.map((label, index) => {
    const value = values[index];
    const bar = element(value < 0 ? "i.against" : "i.for", { style: `width:${(50 * Math.abs(value)) / limit}%` });
    return [element("bdi", label), element("span", bar), isLarge && element("small", formatSigned(value))];
  });
  return element("div.bars", bars);
}

// A card has room for a few words: those around the first that was searched for, or else around the strongest.
function drawWords({ words, values, start, length, padding }, { isLarge, search }) {
  const limit = largestMagnitude(values);
  const matches = matchingWords(words, search);
  const centre = matches[0] ?? values.findIndex((value) => Math.abs(value) === limit);
  const count = isLarge ? words.length : CARD_WORDS;
  const first = Math.max(0, Math.min(centre - count / 2, words.length - count));
  const mentionsPadding = isLarge ? padding > 0 : padding >= CARD_PADDING_SHARE;
  const drawn = words.slice(first, first + count).map((word, offset) => {
    const node = drawWord(word, values[first + offset], limit);
    node.classList.toggle("match", matches.includes(first + offset));
    return [node, " "];
  });
  return element(
    "div.words",
    start + first > 0 && "… ",
    drawn,
    start + first + count < length && "…",
    isLarge && count < length && element("small", `${count} of ${formatCount(length, "word")}`),
    mentionsPadding && element("small", `Padding holds ${formatPercent(padding)} of the relevance.`),
  );
}

function drawWord(word, value, limit) {
  const levels = (model.palette.length - 1) / 2;
  const colour = model.palette[levels + Math.round((levels * value) / limit)];
  const node = element("bdi", { style: `--colour:${colour}`, title: formatSigned(value) }, word);
  node.classList.toggle("deep", Math.abs(value) > 0.62 * limit); // so dark that it needs white letters
  return node;
}
