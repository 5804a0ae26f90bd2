// Gives a long table a menu for each column of few values, which counts the rows that it leaves.

const MOST_CHOICES = 12;

function addFilters(table) {
  const texts = (row) => [...row.cells].map((cell) => cell.textContent.trim());
  const rows = [...table.tBodies[0].rows].map((node) => ({ node, cells: texts(node) }));
  const filters = texts(table.tHead.rows[0])
    .map((name, at) => ({ name, at, values: [...new Set(rows.map((row) => row.cells[at]))] }))
    .filter(({ at, values }) => at && values.length > 1 && values.length <= MOST_CHOICES);
  const place = html("div", { class: "filters" });
  const fits = (row) => filters.every(({ at, chosen }) => !chosen || row.cells[at] === chosen);

  function drawFilter(filter, shown) {
    const choose = (event) => draw((filter.chosen = event.target.value));
    const values = filter.values.sort((a, b) => a - b || a.localeCompare(b));
    const option = (value) => html("option", { value, selected: value === filter.chosen }, value);
    const options = [html("option", { value: "" }, "any"), ...values.map(option)];
    const tally = (value) => shown.filter((row) => row.cells[filter.at] === value).length;
    const counts = values.filter(tally).map((value) => html("small", {}, `${value}: ${tally(value)}`));
    const choices = html("select", { "data-key": filter.at, onchange: choose }, options);
    return html("div", {}, html("label", {}, filter.name, choices), counts);
  }

  function draw() {
    const shown = rows.filter(fits);
    for (const row of rows) row.node.hidden = !fits(row);
    const total = html("output", {}, `${shown.length} of ${rows.length} seeds`);
    redraw(place, total, ...filters.map((filter) => drawFilter(filter, shown)));
  }

  table.parentElement.before(place);
  draw();
}

document.querySelectorAll("table.filtered").forEach(addFilters);
