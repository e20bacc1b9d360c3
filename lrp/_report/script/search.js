// Search the samples' names and the words of their texts. Case and stray spaces do not matter.

const searchableOfRow = new Map(); // filled on demand

function normalised(text) {
  return text.normalize("NFC").toLowerCase().replace(/\s+/g, " ").trim();
}

// Return the text to look for among words that have a space on each side. A search in quotes is for whole words.
function phraseOf(search) {
  const phrase = normalised(search);
  const quoted = phrase.match(/^"(.+)"$/);
  return quoted ? ` ${quoted[1].trim()} ` : phrase;
}

function searchable(row) {
  if (!searchableOfRow.has(row)) {
    const parts = pictures.get(String(row)) ?? [];
    const words = parts.flatMap((part) => part.words ?? []);
    searchableOfRow.set(row, { name: normalised(longName(row)), text: ` ${normalised(words.join(" "))} ` });
  }
  return searchableOfRow.get(row);
}

// Return a function that tells whether a row matches.
function searchTest(search) {
  const typed = normalised(search);
  const phrase = phraseOf(search);
  return (row) => {
    const { name, text } = searchable(row);
    return name.includes(typed) || ` ${name} `.includes(phrase) || text.includes(phrase);
  };
}

// Return the positions of the words that match a word of the search.
function matchingWords(words, search = "") {
  const phrase = phraseOf(search);
  const terms = phrase.split(" ").filter(Boolean);
  const wanted = phrase.startsWith(" ") ? terms.map((term) => ` ${term} `) : terms;
  const isMatch = (word) => wanted.some((term) => ` ${normalised(word)} `.includes(term));
  return [...words.keys()].filter((position) => isMatch(words[position]));
}
