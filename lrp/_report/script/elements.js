// Make and find elements. Data enters the page only as text or as an attribute's value, never as markup.

const SVG_TAGS = ["svg", "polyline"];

function find(selector, root = document) {
  return root.querySelector(selector);
}

function findAll(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

// Replace the children of a node. Lists are flattened, and what is null, undefined, false or "" is left out.
function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

// Make an element, as in element("a.more", { href }, "All"). The attributes may be left out.
function element(tagAndClasses, ...children) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    setAttributes(node, children.shift());
  }
  fill(node, children);
  return node;
}

function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      node[name] = value;
    } else {
      node.setAttribute(name, value);
    }
  }
}

// Put commas and a last "and" between some nodes.
function inWords(nodes) {
  return nodes.map((node, index) => {
    const separator = index === nodes.length - 1 ? " and " : ", ";
    return [index > 0 && separator, node];
  });
}

// Give a menu its entries, from pairs of a value and a text.
function fillMenu(menu, choices) {
  fill(menu, choices.map(([value, text]) => element("option", { value }, text)));
}

// Set the value of a field or menu. One that has it already is left alone, so that it keeps its caret.
function showValue(control, value) {
  if (control.value !== value) {
    control.value = value;
  }
}

// The focus goes to the dialog's Close button. An `autofocus` attribute would race with the reader's first keys.
function openDialog(dialog) {
  if (!dialog.open) {
    dialog.showModal();
    find(".close", dialog).focus({ preventScroll: true });
  }
}
