// Keep the page's state, which is all that the reader has chosen. It is the address after "#", as in
// #gallery?class=3&sort=name&open=140, so that Back, reloading and links work.
//
//   view                                  "overview", "class" or "gallery"
//   class, strategy                       on a class's page, what it shows; in the gallery, filters
//   at                                    on the overview, the section to scroll to
//   search, label, predicted, outcome,
//   only, sort, page                      the gallery's other choices
//   open, in                              the key of the enlarged picture, and the name of the list that it is in
//   selected, overlay                     the selected rows and the slider, which last from view to view
//
// All values are strings. Only this file assigns to `state`, and it calls draw() each time.
// Each entry of the browser's history also remembers how far the page was scrolled.

let state = {};
let isGoingBack = false;
let retryTimer;

function parseAddress(address) {
  const [view, ...query] = address.replace(/^#/, "").split("?");
  return withChanges(Object.fromEntries(new URLSearchParams(query.join("?"))), { view });
}

function addressOf({ view = "overview", ...choices }) {
  const query = String(new URLSearchParams(withChanges(choices, {})));
  return query ? `#${view}?${query}` : `#${view}`;
}

// Return a copy of a state with these changes. An empty or undefined value removes its key.
function withChanges(original, changes) {
  const entries = Object.entries({ ...original, ...changes });
  const kept = entries.filter(([, value]) => value !== undefined && value !== "");
  return Object.fromEntries(kept.map(([key, value]) => [key, String(value)]));
}

function withLastingChoices(destination) {
  return withChanges(destination, { selected: state.selected, overlay: state.overlay });
}

// Change the state without a new entry in the history.
function change(changes) {
  state = withChanges(state, changes);
  draw();
  saveAddress();
}

// Go to another place, from which Back returns.
function go(destination) {
  saveAddress();
  state = withLastingChoices(destination);
  writeHistory("pushState", {});
  draw();
  arrive();
  saveAddress();
}

function openPicture(key, list) {
  saveAddress();
  state = withChanges(state, { open: key, in: list });
  writeHistory("pushState", { scroll: scrollY, isOverItsView: true });
  draw();
}

// Closing is the same as Back, unless the reader came straight to the open picture.
function closePicture() {
  if (isGoingBack) {
    return;
  }
  if (history.state?.isOverItsView) {
    isGoingBack = true;
    history.back();
  } else {
    change({ open: "", in: "" });
  }
}

// Take the state from the address, after loading, Back, Forward or typing.
function followAddress() {
  const found = parseAddress(location.hash);
  const isReturning = history.state !== null && "view" in state;
  state = isReturning ? withLastingChoices(found) : found;
  state.view ??= "overview";
  isGoingBack = false;
  draw();
  arrive(history.state?.scroll);
  saveAddress();
}

function saveAddress() {
  if (!isGoingBack) {
    writeHistory("replaceState", { ...history.state, scroll: scrollY });
  }
}

// Browsers ignore or refuse too many writes in a short time, as when a key is held down. Then it is tried again.
function writeHistory(method, entry) {
  const address = addressOf(state);
  clearTimeout(retryTimer);
  try {
    history[method](entry, "", address);
  } catch (error) {
    if (error.name !== "SecurityError") {
      throw error;
    }
  }
  if (location.hash !== address) {
    retryTimer = setTimeout(saveAddress, 1000);
  }
}

function link(destination, ...children) {
  return element("a", { href: addressOf(destination) }, children);
}

// A link within the page goes through go(), and so keeps the selection. One for a new tab is left to the browser.
function followLink(event) {
  const anchor = event.target.closest('a[href^="#"]');
  if (anchor && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    go(parseAddress(anchor.getAttribute("href")));
  }
}

function setUpState() {
  history.scrollRestoration = "manual";
  addEventListener("popstate", followAddress);
  addEventListener("scrollend", saveAddress);
  addEventListener("click", followLink);
}
