// Copy the names of some samples, and show them in a dialog.

async function copyNames(chosenRows) {
  const dialog = find("#names");
  const area = find("textarea", dialog);
  const form = find("select", dialog);
  const status = find("[role=status]", dialog);

  const names = chosenRows.map(sourceName);
  const quoted = names.map((name) => JSON.stringify(name));
  find("h2", dialog).textContent = formatCount(names.length, "name");
  area.value = form.value === "list" ? `[${quoted.join(", ")}]` : names.join("\n");
  form.onchange = () => copyNames(chosenRows);
  status.textContent = "";
  openDialog(dialog);
  try {
    await navigator.clipboard.writeText(area.value);
    status.textContent = "Copied to the clipboard.";
  } catch {
    area.focus();
    area.select();
    status.textContent = "The browser did not allow copying. Press Ctrl+C or ⌘C.";
  }
}
