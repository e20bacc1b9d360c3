// Add the pictures to the overview, whose text is in the template.

function overviewLists() {
  return new Map(Object.entries(model.rankings).map(([name, ranked]) => [name, ranked.map(String)]));
}

// The overview does not depend on the state, so it is drawn once.
function setUpOverview() {
  for (const [name, keys] of overviewLists()) {
    find(`#${name}`).append(strip(keys, name));
  }
  for (const tile of findAll("[data-class]")) {
    const typicalRow = classes.get(tile.dataset.class).strategies[0].examples[0];
    const parts = pictures.get(String(typicalRow));
    if (parts?.length === 1 && ["image", "signal"].includes(parts[0].kind)) {
      tile.prepend(drawPicture(parts));
    }
  }
}

const overview = {
  draw() {},
  lists: overviewLists,
  anchor: () => findAll("#view-overview section").find((section) => section.id === state.at),
};
