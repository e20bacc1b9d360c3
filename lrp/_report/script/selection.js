// Keep the selected rows in `state.selected`: as ranges, such as "3-7.12", or as "*" and a bit for each row if that is
// shorter. So the address stays small, however many are selected.

function selectedRows() {
  const text = state.selected ?? "";
  const listed = text.startsWith("*") ? decodeBits(text.slice(1)) : decodeRanges(text);
  return new Set(listed.filter(hasMap));
}

function select(changedRows, isSelected) {
  const selected = selectedRows();
  for (const row of changedRows) {
    if (isSelected) {
      selected.add(row);
    } else {
      selected.delete(row);
    }
  }
  const sorted = [...selected].sort((a, b) => a - b);
  const ranges = encodeRanges(sorted);
  const bits = `*${encodeBits(sorted)}`;
  const isShort = ranges.length <= Math.max(100, bits.length);
  change({ selected: isShort ? ranges : bits });
}

function encodeRanges(sorted) {
  const ranges = [];
  for (const row of sorted) {
    const last = ranges.at(-1);
    if (last?.to === row - 1) {
      last.to = row;
    } else {
      ranges.push({ from: row, to: row });
    }
  }
  return ranges.map(({ from, to }) => (from === to ? from : `${from}-${to}`)).join(".");
}

function decodeRanges(text) {
  const listed = [];
  for (const [, from, to = from] of text.matchAll(/(\d+)(?:-(\d+))?/g)) {
    const last = Math.min(Number(to), samples.target.length - 1);
    for (let row = Number(from); row <= last; row++) {
      listed.push(row);
    }
  }
  return listed;
}

const BITS_PER_DIGIT = 5;
const DIGIT_BASE = 2 ** BITS_PER_DIGIT;

function encodeBits(sorted) {
  const digits = new Array(Math.ceil(samples.target.length / BITS_PER_DIGIT)).fill(0);
  for (const row of sorted) {
    digits[Math.floor(row / BITS_PER_DIGIT)] += 2 ** (row % BITS_PER_DIGIT);
  }
  return digits.map((digit) => digit.toString(DIGIT_BASE)).join("");
}

function decodeBits(text) {
  return rows.filter((row) => {
    const digit = parseInt(text.charAt(Math.floor(row / BITS_PER_DIGIT)), DIGIT_BASE);
    return digit & (2 ** (row % BITS_PER_DIGIT));
  });
}

function checkbox(row) {
  const onchange = (event) => select([row], event.target.checked);
  return element("input", { type: "checkbox", "data-row": row, "aria-label": `Select ${longName(row)}`, onchange });
}

function drawSelection() {
  const selected = selectedRows();
  for (const box of findAll("[data-row]")) {
    box.checked = selected.has(Number(box.dataset.row));
  }
  for (const button of findAll(".needs-selection")) {
    button.disabled = selected.size === 0;
  }
  find("#selected").textContent = `${formatNumber(selected.size)} selected`;
}
