// Draw the page from its state, and start it.
//
// What the reader does only changes the state (state.js). Then draw() makes the page agree with it. A view is an object
// with three functions: `draw`, `lists`, which returns the keys of each of its lists of cards by name, and `anchor`,
// which returns the element that the address points at, if any.

const VIEWS = new Map([
  ["overview", overview],
  ["class", classPage],
  ["gallery", gallery],
]);
const DEFAULT_OVERLAY = 70;

let drawnAddress; // of the view that is on the page
let hasMoved = false; // whether the last draw() replaced one view or choice with another

function viewName() {
  return classes.size > 0 && VIEWS.has(state.view) ? state.view : "overview";
}

function shownView() {
  return VIEWS.get(viewName());
}

// Return the part of the address that the view is drawn from. While that stays, so do its cards and the focus.
function viewAddress() {
  const selected = state.only === "selected" ? state.selected : "";
  return addressOf({ ...state, open: "", in: "", overlay: "", selected });
}

function draw() {
  const address = viewAddress();
  hasMoved = drawnAddress !== undefined && address !== drawnAddress;
  if (address !== drawnAddress) {
    drawnAddress = address;
    drawView();
  }
  drawDetail();
  drawSelection();
  drawOverlay();
}

function drawView() {
  const name = viewName();
  find("#names").close();
  shownView().draw();
  for (const view of findAll("main > div")) {
    view.hidden = view.id !== `view-${name}`;
  }
  for (const tab of findAll("nav a")) {
    tab.setAttribute("aria-current", tab.hash === `#${name}` ? "page" : "false");
  }
}

function drawOverlay() {
  const sliders = findAll(".overlay input");
  for (const slider of sliders) {
    showValue(slider, state.overlay ?? String(DEFAULT_OVERLAY));
  }
  document.body.style.setProperty("--strength", sliders[0].value / 100); // which the slider has kept in its range
}

// Place the focus and the scroll position after a move. `scroll` is given where the reader has been before.
function arrive(scroll) {
  const anchor = scroll === undefined && shownView().anchor();
  if (anchor) {
    anchor.scrollIntoView();
    anchor.focus({ preventScroll: true });
    return;
  }
  scrollTo(0, scroll ?? 0);
  if (hasMoved) {
    find(`#view-${viewName()} h1`).focus({ preventScroll: true });
  }
}

function setUpOverlay() {
  const hasInputs = [...pictures.values()].some((parts) => parts.some(hasInput));
  for (const label of findAll(".overlay")) {
    label.hidden = !hasInputs;
    label.oninput = (event) => change({ overlay: event.target.value });
  }
}

document.body.classList.toggle("wide", model.kinds.some((kind) => kind !== "image"));
setUpState();
setUpOverlay();
setUpOverview();
setUpClassPage();
setUpGallery();
setUpDetail();
setUpArrows();
followAddress();
