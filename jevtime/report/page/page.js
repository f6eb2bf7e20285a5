// Fits tables and charts to the width that they have, and leads from a mark to its case. `drawing` holds the charts.
"use strict";

const AXIS_WIDTH = 46; // of the labels beside a panel
const LONGEST_SHORT_TEXT = 24; // characters; a longer cell of a labelled table gets a line to itself
const drawnWidths = new WeakMap();

function sized(spec, width) {
  if (!spec.facet) return {...spec, width, autosize: {type: "fit-x", contains: "padding"}};
  const count = spec.usermeta.panels;
  const gap = spec.spacing.column;
  const room = width + gap;
  const mostColumns = Math.max(1, Math.floor(room / (spec.usermeta.least_width + gap)));
  const columns = Math.ceil(count / Math.ceil(count / Math.min(mostColumns, 4))); // even rows
  return {...spec, columns, spec: {...spec.spec, width: Math.floor(room / columns) - gap - AXIS_WIDTH}};
}

async function draw(plot) {
  const width = plot.clientWidth;
  if (!width || drawnWidths.get(plot) === width) return;
  drawnWidths.set(plot, width);
  const spec = {
    ...sized(drawing.specs[plot.parentElement.dataset.chart], width),
    params: [{name: "room", value: width}],
    config: drawing.config,
    background: null,
  };
  const holder = document.createElement("div"); // the old chart stays until the new one is ready
  const {view} = await vegaEmbed(holder, structuredClone(spec), {mode: "vega-lite", renderer: "svg", actions: false});
  if (drawnWidths.get(plot) !== width) return view.finalize();
  plot.view?.finalize();
  plot.view = view;
  plot.replaceChildren(holder.firstElementChild);
}

function longestWord(text) {
  return Math.max(...text.split(" ").map(word => word.length));
}

// The name gets a line to itself. The figures follow under their headers if they fit one line, or else each labelled.
function stackIfTooWide(box) {
  box.classList.remove("stacked", "labelled");
  if (box.scrollWidth <= box.clientWidth) return;
  box.classList.add("stacked");
  const [headers, ...rows] = [...box.querySelectorAll("tr")].map(row => [...row.cells]);
  const letters = headers.slice(1).map((header, index) => {
    const cells = rows.map(row => row[index + 1]);
    cells.forEach(cell => {
      cell.dataset.label = header.textContent;
      cell.classList.toggle("long", cell.textContent.length > LONGEST_SHORT_TEXT);
    });
    const inCells = cells.reduce((most, cell) => Math.max(most, longestWord(cell.textContent)), 0);
    return Math.max(inCells, 0.9 * longestWord(header.textContent)) + 1;
  });
  box.style.setProperty("--columns", letters.map(count => `${count}fr`).join(" "));
  const letterWidth = 0.56 * parseFloat(getComputedStyle(rows[0][0]).fontSize);
  box.classList.toggle("labelled", letters.reduce((sum, count) => sum + count, 0) * letterWidth > box.clientWidth);
}

function showCase() {
  const entry = document.querySelector(".case:target");
  if (!entry) return;
  entry.open = entry.parentElement.open = true;
  entry.scrollIntoView();
}

function goToCase(event) {
  const number = event.target.__data__?.datum?.case_number; // Vega ties each element to its item
  if (number === undefined) return;
  location.hash = `case-${number}`;
  showCase();
}

function stackTables() {
  document.querySelectorAll(".table").forEach(stackIfTooWide);
}

function layOutForPaper() {
  const folded = document.querySelectorAll(".fold:not([open])");
  const layOut = forPaper => {
    document.documentElement.classList.toggle("for-paper", forPaper);
    folded.forEach(fold => (fold.open = forPaper));
    stackTables();
    document.querySelectorAll(".plot").forEach(draw);
  };
  layOut(true);
  addEventListener("afterprint", () => layOut(false), {once: true});
}

// A chart is drawn when it comes near the screen, since a run may have hundreds, and again when its width changes.
const resized = new ResizeObserver(entries => entries.forEach(entry => draw(entry.target)));
const nearby = new IntersectionObserver(
  entries => entries.filter(entry => entry.isIntersecting).forEach(entry => resized.observe(entry.target)),
  {rootMargin: "6000px"},
);
document.querySelectorAll(".plot").forEach(plot => nearby.observe(plot));

stackTables();
addEventListener("resize", stackTables);
addEventListener("toggle", event => event.target.matches(".fold") && stackTables(), {capture: true});
addEventListener("click", goToCase);
addEventListener("hashchange", showCase);
addEventListener("beforeprint", layOutForPaper);
showCase();
