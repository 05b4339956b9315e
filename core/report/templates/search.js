// Shows all that concerns a node's name: an exact match first, and among those what is about that very node.
function showAll(query) {
  const distance = (names) => {
    const lowered = names.map((name) => name.toLowerCase());
    return lowered[0] === query ? 0 : lowered.includes(query) ? 1 : lowered.some((name) => name.includes(query)) ? 2 : null;
  };
  const best = (entries, namesOf) => (query
    ? entries.map((entry) => [distance(namesOf(entry)), entry]).filter(([far]) => far !== null).sort(([a], [b]) => a - b).map(([, entry]) => entry)
    : entries);
  const counts = [counted(showViolations(query, best), "violation"), counted(showChanges(query, best), "change")];
  for (const item of document.querySelectorAll("#skipped li, #withdrawn li")) {
    item.hidden = distance([...item.querySelectorAll("code[title]")].map((name) => name.title)) === null;
  }
  if (byId("found")) byId("found").textContent = query ? `Found ${counts.join(" and ")}.` : "";
}

byId("search")?.addEventListener("input", (event) => showAll(event.target.value.trim().toLowerCase()));
showAll("");
