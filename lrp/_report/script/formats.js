// Write numbers as text.

function formatNumber(value) {
  return value.toLocaleString("en");
}

function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function formatScore(value, digits) {
  return String(Number(value.toPrecision(digits))).replace("-", "−");
}

function formatSigned(value) {
  return (value > 0 ? "+" : "") + formatScore(value, 3);
}

function formatPercent(share) {
  return `${Number((100 * share).toFixed(1))}%`.replace("-", "−");
}

// A model is never quite certain, so its confidence is not rounded up to 100%.
function formatConfidence(probability) {
  return probability >= 0.9995 ? ">99.9%" : formatPercent(probability);
}
