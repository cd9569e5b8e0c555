// The sortable list, and putting the page together.

const data = JSON.parse(document.getElementById("data").textContent);
let timelines = [];

function select(entry, row) {
  player.stop();
  row.parentNode.querySelector("[aria-current]")?.removeAttribute("aria-current");
  row.setAttribute("aria-current", "true");
  timelines = entry.clips.map((clip) => new Timeline(clip));
  document.getElementById("viewer").replaceChildren(...timelines.map((one) => one.element));
  for (const timeline of timelines) {
    timeline.draw();
    timeline.centre(timeline.clip.moments[0]?.start ?? 0);
  }
}

function buildList(table) {
  const headings = [...table.tHead.rows[0].cells];
  const isText = headings.map((_, column) => data.entries.some((one) => typeof one.cells[column][1] === "string"));
  const rows = data.entries.map((entry) => {
    const cell = ([text], column) => html("td", isText[column] ? { class: "text", title: text } : { class: "number" }, text);
    const row = html("tr", { tabindex: 0 }, ...entry.cells.map(cell));
    row.onclick = () => select(entry, row);
    row.onkeydown = (event) => { if (event.key === "Enter") row.click(); };
    return { entry, row };
  });
  table.tBodies[0].append(...rows.map(({ row }) => row));

  headings.forEach((heading, column) => {
    heading.classList.toggle("text", isText[column]);
    heading.onclick = () => {
      const previous = heading.getAttribute("aria-sort");
      const ascending = previous ? previous === "descending" : isText[column];
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      rows.sort((one, other) => {
        const [a, b] = [one, other].map(({ entry }) => entry.cells[column][1]);
        if (a === null || b === null) return (a === null) - (b === null);
        return (ascending ? 1 : -1) * (isText[column] ? a.localeCompare(b) : a - b);
      });
      table.tBodies[0].append(...rows.map(({ row }) => row));
    };
  });
  rows[0].row.click();
}

if (data.entries.length) buildList(document.querySelector("#explorer table"));
addEventListener("resize", () => timelines.forEach((one) => one.draw()));
