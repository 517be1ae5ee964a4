const all = (selector, within = document) => [...within.querySelectorAll(selector)];

for (const explorer of all(".explorer")) {
  const filters = all("select", explorer);
  const misses = all(".miss", explorer);
  const apply = () => {
    for (const miss of misses) {
      miss.hidden = filters.some(
        (filter) => filter.selectedIndex > 0 && !JSON.parse(miss.dataset[filter.name]).includes(filter.value),
      );
    }
    explorer.querySelector("output").textContent = `${misses.filter((miss) => !miss.hidden).length} shown`;
  };
  explorer.addEventListener("change", apply);
  // After Back, a browser restores the filters only once this script has run, and reports no change.
  for (const event of ["pageshow", "popstate"]) addEventListener(event, () => setTimeout(apply));
  apply();
}

for (const block of all(".code")) {
  const button = block.querySelector("button");
  const code = block.querySelector("code");
  button.hidden = false;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

for (const link of all("nav details a")) {
  link.addEventListener("click", () => link.closest("details").removeAttribute("open"));
}

// Paper cannot be clicked. Of the missed steps, it gets those that the reader opened.
let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all("main details:not([open], .miss, .miss *)");
  for (const details of openedForPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of openedForPrint) details.open = false;
});
