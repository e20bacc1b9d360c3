// Let the arrow keys move the focus to the nearest card or cell in their direction.

const DIRECTIONS = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

// Return how far a node lies ahead, where a step to the side counts tenfold. It is Infinity if it is not ahead.
function distanceAhead(origin, node, direction) {
  const from = origin.getBoundingClientRect();
  const to = node.getBoundingClientRect();
  const x = to.left - from.left;
  const y = to.top - from.top;
  const ahead = x * direction.x + y * direction.y;
  const aside = Math.abs(x * direction.y + y * direction.x);
  return ahead > 5 ? ahead + 10 * aside : Infinity;
}

function moveFocus(event) {
  const direction = DIRECTIONS[event.key];
  const group = event.target.closest?.(".arrows");
  if (!direction || !group || event.altKey || event.metaKey) {
    return;
  }
  const distance = (node) => distanceAhead(event.target, node, direction);
  const ahead = findAll(event.target.tagName, group).filter((node) => distance(node) < Infinity);
  if (ahead.length > 0) {
    event.preventDefault();
    ahead.sort((a, b) => distance(a) - distance(b))[0].focus();
  }
}

function setUpArrows() {
  addEventListener("keydown", moveFocus);
}
