// Sorting the tables, which are plain HTML.

const collator = new Intl.Collator("en", { numeric: true });

function sortBy(table, heading) {
  const isNumber = heading.classList.contains("number");
  const order = heading.getAttribute("aria-sort");
  const descends = order ? order === "ascending" : isNumber;
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    const number = parseFloat(cell.dataset.value ?? cell.textContent);
    return { row, text: cell.textContent, number: Number.isNaN(number) ? -Infinity : number };
  });
  const compare = (a, b) => isNumber ? a.number - b.number || 0 : collator.compare(a.text, b.text);

  keyed.sort((a, b) => descends ? compare(b, a) : compare(a, b));
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
  table.tBodies[0].append(...keyed.map(({ row }) => row));
}

function setUpTable(table) {
  for (const heading of table.tHead.rows[0].cells) {
    heading.addEventListener("click", () => sortBy(table, heading));
    for (const row of heading.classList.contains("share") ? table.tBodies[0].rows : []) {
      const cell = row.cells[heading.cellIndex];
      cell.className = "bar";
      cell.style.setProperty("--share", `${parseFloat(cell.textContent) || 0}%`);
    }
  }
}
