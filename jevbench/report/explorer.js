for (const explorer of document.querySelectorAll(".explorer")) {
  const filters = [...explorer.querySelectorAll("select")];
  const misses = [...explorer.querySelectorAll(".miss")];
  const apply = () => {
    for (const miss of misses) {
      miss.hidden = filters.some(
        (filter) => filter.selectedIndex > 0 && !JSON.parse(miss.dataset[filter.name]).includes(filter.value),
      );
    }
    explorer.querySelector("output").textContent = `${misses.filter((miss) => !miss.hidden).length} shown`;
  };
  explorer.addEventListener("change", apply);
  apply();
}
