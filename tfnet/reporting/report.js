// Unpacks what payload.py packed, and runs each fit's charts and table.

const PAGE_ROWS = 15;
const HEATMAP_ROWS = 25;
const MISSING = 255;

/** The line of JSON and the bytes after it, from an element that holds them deflated, in base64. */
async function unpack(element) {
  const packed = Uint8Array.from(atob(element.textContent), (character) => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const end = bytes.indexOf(10);
  return [JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), bytes.subarray(end + 1)];
}

function decimals(planes, length) {
  const signed = new Int8Array(planes.buffer, planes.byteOffset, 3 * length);
  return Float64Array.from({ length }, (_, index) => {
    const [whole, power] = [256 * signed[length + index] + planes[index], signed[2 * length + index]];
    if (power === -128) return NaN;
    return power === 127 ? whole * Infinity : power < 0 ? whole / 10 ** -power : whole * 10 ** power;
  });
}

async function loadFit(section) {
  let [fit, planes] = await unpack(section.querySelector("script.main"));
  for (const column of fit.columns) {
    if (column.kind === "rank") column.values = Array.from({ length: fit.rows }, (_, row) => row + 1);
    if (column.kind !== "number") continue;
    column.values = decimals(planes, fit.rows);
    planes = planes.subarray(3 * fit.rows);
  }
  const labels = new Map(fit.tfLabels);
  fit.label = (tf) => labels.get(tf) ?? tf;
  fit.values = (name) => fit.columns.find((column) => column.name === name)?.values;
  return fit;
}

/** One row's data and fit, by layer and sample; null if the file had no room for it. */
async function loadGene(section, fit, row) {
  const element = section.querySelectorAll("script.block")[Math.floor(row / fit.blockRows)];
  if (!element) return null;
  const [{ layers, rows, levels, others }, bytes] = await unpack(element);
  const [within, samples, ranges] = [row % fit.blockRows, fit.time.length, decimals(bytes, 2 * rows)];
  const gene = { others: others[within] ?? [] };
  layers.forEach((name, layer) => {
    const start = 6 * rows + (layer * rows + within) * samples;
    let level = 0;
    gene[name] = Array.from(bytes.subarray(start, start + samples), (step) => {
      level = (level + step) % 256;
      return level === MISSING ? NaN : ranges[within] + (ranges[rows + within] * level) / levels;
    });
  });
  return gene;
}

function showActivity(section, fit) {
  const [holder, menu, map] = [".activity", "select.tf", ".heatmap"].map((name) => section.querySelector(name));
  const draw = () => {
    const tf = menu ? menu.selectedIndex : 0;
    const series = fit.conditions.map(({ name, activity: { time, mean, low, high }, replicates }) => ({
      name,
      bands: low ? [{ time, low: low[tf], high: high[tf] }] : [],
      lines: [...replicates.map((one) => ({ time: one.time, values: one.mean[tf], thin: true })), { time, values: mean[tf] }],
    }));
    timeChart(holder, series, { ...fit, yLabel: `Activity (${fit.activityUnit})` });
  };
  if (menu) {
    menu.append(...fit.tfs.map((tf) => html("option", {}, fit.label(tf))));
    menu.addEventListener("change", draw);
    const conditions = fit.conditions.map(({ name, courses, activity }) => {
      const times = [...new Set(courses.flatMap(({ rows }) => rows.map((row) => fit.time[row])))].sort((a, b) => a - b);
      return { name, times, at: times.map((time) => activity.time.findIndex((other) => other > time - 1e-8)), activity };
    });
    const rows = fit.tfs.slice(0, HEATMAP_ROWS).map((tf, index) => ({
      label: fit.label(tf),
      blocks: conditions.map(({ at, activity }) => at.map((point) => activity.mean[index][point])),
    }));
    const choose = (index) => {
      menu.selectedIndex = index;
      draw();
      holder.scrollIntoView({ block: "nearest" });
    };
    responsive(map, () => heatmap(map, rows, conditions, fit.unit, choose));
  }
  responsive(holder, draw);
}

function geneSeries(fit, gene) {
  const of = (name, courses) => {
    const means = (rows, values) => {
      const time = [...new Set(rows.map((row) => fit.time[row]))];
      const mean = (members) => members.reduce((sum, row) => sum + values[row], 0) / members.length;
      return { time, values: time.map((at) => mean(rows.filter((row) => fit.time[row] === at))) };
    };
    const band = ({ rows }) => {
      const [low, high] = [means(rows, gene.low), means(rows, gene.high)];
      return { time: low.time, low: low.values, high: high.values };
    };
    const point = (row) => ({ time: fit.time[row], value: gene.data[row], under: gene.under?.[row], over: gene.over?.[row], name: fit.samples[row] });
    return {
      name,
      bands: gene.low ? courses.map(band) : [],
      lines: courses.map(({ rows }) => means(rows, gene.fitted)),
      points: courses.flatMap(({ rows }) => rows.map(point)),
    };
  };
  const [{ courses }] = fit.conditions;
  if (fit.conditions.length === 1 && courses.length <= COLOURS.length) {
    return courses.map((course) => of(course.name ? `Replicate ${course.name}` : "Single samples", [course]));
  }
  return fit.conditions.map((condition) => of(condition.name, condition.courses));
}

/** Returns the function that shows a row's gene. */
function genePanel(section, fit) {
  const panel = section.querySelector(".gene");
  const [heading, holder, caption] = panel.children;
  let [wanted, shown] = [null, null];
  const draw = () => (shown ? timeChart(holder, geneSeries(fit, shown), { ...fit, yLabel: fit.expressionLabel }) : holder.replaceChildren());
  section.querySelector(".browser").classList.toggle("wide", fit.panels);
  responsive(holder, draw);
  return async (row, reveal) => {
    wanted = row;
    const gene = await loadGene(section, fit, row);
    if (wanted !== row) return;
    const [id, symbol, tf] = ["target", "symbol", "source"].map((name) => fit.values(name)?.[row]);
    heading.textContent = `${symbol && symbol !== id ? `${symbol} (${id})` : id} under ${[fit.label(tf), ...(gene?.others ?? [])].join(" + ")}`;
    caption.textContent = gene
      ? `Circles: the data${gene.under ? ", with one standard error" : ""}. Lines: ${fit.fitLabel.toLowerCase()}${gene.low ? ", with its 95% band" : ""}.`
      : "To keep this file small, it holds the fits of the better-ranked rows only. tn.pl.gene draws any other.";
    shown = gene;
    draw();
    if (reveal) panel.scrollIntoView({ block: "nearest" });
  };
}

function csvCell(column, value) {
  if (column.kind === "flag") return value ? "TRUE" : "FALSE";
  if (column.kind !== "text") return Number.isNaN(value) ? "" : String(Number(value.toPrecision(12)));
  // A spreadsheet would run text that starts like a formula.
  return `"${(/^\s*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : value).replaceAll('"', '""')}"`;
}

function download(fit, rows) {
  const lines = rows.map((row) => fit.columns.map((column) => csvCell(column, column.values[row])).join(","));
  const header = fit.columns.map(({ name }) => csvCell({ kind: "text" }, name)).join(",");
  // The byte-order mark tells Excel that this is UTF-8.
  const address = URL.createObjectURL(new Blob(["\ufeff", [header, ...lines, ""].join("\r\n")], { type: "text/csv" }));
  html("a", { href: address, download: `${fit.name}_targets.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60000);
}

function cell(fit, { name, kind, values }, row) {
  const value = values[row];
  if (kind === "text") return html("td", { title: value }, name === "source" ? fit.label(value) : value);
  if (kind === "flag") return html("td", {}, value ? "yes" : "");
  const nearlyCertain = name === "probability" && value > 0.999;
  return html("td", { class: "number" }, nearlyCertain ? ">0.999" : kind === "number" ? format(value) : String(value));
}

/** Orders rows by a column; blanks go last in either direction. */
function comparison({ kind, values }, direction) {
  const collator = new Intl.Collator("en", { numeric: true });
  const blank = (row) => values[row] === "" || Number.isNaN(values[row]);
  const compare = kind === "text" ? collator.compare : (a, b) => (a > b) - (a < b);
  return (a, b) => blank(a) - blank(b) || direction * compare(values[a], values[b]) || a - b;
}

function showTargets(section, fit) {
  const find = (selector) => section.querySelector(selector);
  const columns = fit.columns.filter((column) => column.heading).sort((a, b) => a.place - b.place);
  const [search, only, body, showGene] = [find("input"), find("select.only"), find(".targets tbody"), genePanel(section, fit)];
  const [ids, symbols, sources] = ["target", "symbol", "source"].map(fit.values);
  const names = ids.map((id, row) => [id, symbols?.[row] ?? "", ...(only ? [sources[row], fit.label(sources[row])] : [])].map((name) => name.toLowerCase()));
  const tfs = [...new Set(sources)].sort((a, b) => fit.label(a).localeCompare(fit.label(b)));
  let [ordered, rows, page, chosen, sorted] = [ids.map((_, row) => row), [], 0, 0, null];

  const line = (row) => {
    const element = html("tr", { tabindex: 0, ...(row === chosen && { "aria-current": true }) }, ...columns.map((column) => cell(fit, column, row)));
    const choose = () => {
      body.querySelector("[aria-current]")?.removeAttribute("aria-current");
      element.setAttribute("aria-current", true);
      showGene((chosen = row), true);
    };
    element.addEventListener("click", choose);
    element.addEventListener("keydown", (event) => event.key === "Enter" && choose());
    return element;
  };
  const turnTo = (number) => {
    page = number;
    const [first, last] = [page * PAGE_ROWS, Math.min((page + 1) * PAGE_ROWS, rows.length)];
    body.replaceChildren(...rows.slice(first, last).map(line));
    const [from, to, total] = [first + 1, last, rows.length].map((count) => count.toLocaleString("en"));
    find(".status").textContent = rows.length ? `${from} to ${to} of ${total}` : "No row matches.";
    find(".previous").disabled = page === 0;
    find(".next").disabled = last === rows.length;
    find(".download").textContent = rows.length === fit.rows ? "Download CSV" : `Download CSV (${total} of the rows)`;
  };
  const filter = () => {
    const query = search.value.trim().toLowerCase();
    const words = [query, ...query.split(/[\s,;]+/).filter(Boolean)];
    const ofTf = only?.selectedIndex ? ordered.filter((row) => sources[row] === tfs[only.selectedIndex - 1]) : ordered;
    // One word may be part of a name; a pasted list means those very names.
    const exact = (row) => names[row].some((name) => words.includes(name));
    rows = query ? ofTf.filter((row) => exact(row) || names[row].some((name) => name.includes(query))) : ofTf;
    if (query && !sorted) rows = [...rows.filter(exact), ...rows.filter((row) => !exact(row))];
    turnTo(0);
  };
  const heading = (column) => {
    const numeric = !["text", "flag"].includes(column.kind);
    const element = html("th", { scope: "col", title: column.meaning, class: numeric ? "number" : "" }, html("button", { type: "button" }, column.heading));
    element.addEventListener("click", () => {
      const natural = ["text", "rank", "whole"].includes(column.kind) || column.name === "fdr" ? 1 : -1;
      sorted = { column, direction: sorted?.column === column ? -sorted.direction : natural };
      find("[aria-sort]")?.removeAttribute("aria-sort");
      element.setAttribute("aria-sort", sorted.direction > 0 ? "ascending" : "descending");
      const values = column.name === "source" ? sources.map(fit.label) : column.values;
      ordered = [...ordered].sort(comparison({ ...column, values }, sorted.direction));
      filter();
    });
    return element;
  };

  find(".targets thead tr").replaceChildren(...columns.map(heading));
  find(".glossary").append(...columns.flatMap((column) => [html("dt", {}, column.heading), html("dd", {}, column.meaning)]));
  only?.append(html("option", {}, "All TFs"), ...tfs.map((tf) => html("option", {}, fit.label(tf))));
  only?.addEventListener("change", filter);
  search.addEventListener("input", filter);
  find(".previous").addEventListener("click", () => turnTo(page - 1));
  find(".next").addEventListener("click", () => turnTo(page + 1));
  find(".download").addEventListener("click", () => download(fit, rows));
  filter();
  return fit.rows ? showGene(0, false) : null;
}

async function start() {
  const noise = document.getElementById("noise");
  if (noise) responsive(noise, () => noiseChart(noise, JSON.parse(document.getElementById("noise-data").textContent)));
  for (const section of document.querySelectorAll(".fit")) {
    const fit = await loadFit(section);
    showActivity(section, fit);
    await showTargets(section, fit);
  }
  document.body.dataset.ready = "true";
}

start();
