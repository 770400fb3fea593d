// Draws the plots and, in the dashboard, keeps a live page up to date.
"use strict";

const drawnAs = new WeakMap(); // the width and the colours that each plot was drawn for
const sources = new WeakMap(); // each part of the page as the service sent it
let openedForPaper = [];
let plotly;

// A report carries Plotly compressed; the dashboard serves it beside this script.
async function loadPlotly() {
  const script = document.createElement("script");
  const packed = document.getElementById("packed-plotly");
  if (packed) {
    const bytes = Uint8Array.from(atob(packed.textContent), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    script.textContent = await new Response(stream).text();
    document.head.append(script);
  } else {
    script.src = "./static/plotly.js";
    await new Promise((loaded, failed) => {
      script.onload = loaded;
      script.onerror = failed;
      document.head.append(script);
    });
  }
}

// Synchronous, since the printer does not wait.
function draw(element) {
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(name);
  const look = `${element.clientWidth} ${colour("--card")}`;
  if (!element.clientWidth || element.closest("details:not([open])") || drawnAs.get(element) === look) return;
  drawnAs.set(element, look);
  const { data, layout } = JSON.parse(element.dataset.figure);
  const axis = {
    automargin: true,
    ticklabelstandoff: 4,
    gridcolor: colour("--grid"),
    zerolinecolor: colour("--line"),
    exponentformat: "none",
    separatethousands: true,
    hoverformat: ",.4~r",
    minorloglabels: "complete",
    // A finger on a plot must scroll the page.
    fixedrange: matchMedia("(pointer: coarse)").matches,
  };
  Plotly.newPlot(
    element,
    data,
    {
      ...layout,
      width: element.clientWidth,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
      font: { family: style.fontFamily, size: element.clientWidth < 420 ? 11 : 12, color: colour("--muted") },
      paper_bgcolor: colour("--card"),
      plot_bgcolor: colour("--card"),
      margin: { l: 48, r: 12, t: 12, b: 38 },
      showlegend: false,
    },
    { displayModeBar: false, doubleClick: "reset" },
  );
}

// A plot in a closed section is drawn when that opens, so a long report starts quickly.
async function drawAll() {
  for (const element of document.querySelectorAll(".plot")) {
    await (plotly ??= loadPlotly());
    draw(element);
    await new Promise((resume) => setTimeout(resume));
  }
}

function forPaper(isPrinting) {
  document.documentElement.classList.toggle("paper", isPrinting);
  if (isPrinting) openedForPaper = [...document.querySelectorAll("details.printed:not([open])")];
  for (const section of openedForPaper) section.open = isPrinting;
  if (window.Plotly) document.querySelectorAll(".plot").forEach(draw);
}

// A picture stands alone, so it gets the title and the legend that the page shows around the plot.
function savePicture(figure) {
  const { data, layout } = figure.querySelector(".plot");
  const name = figure.querySelector("figcaption").firstChild.textContent.trim();
  const title = { text: name.replaceAll("&", "&amp;").replaceAll("<", "&lt;") };
  Plotly.downloadImage(
    { data, layout: { ...layout, title, showlegend: true, margin: { t: 60 } } },
    { filename: name, width: 1000, height: 520, scale: 2 },
  );
}

// What the reader did to a part of the page, as a function that does it to the part's successor.
function remember(main) {
  const idOf = (each) => (each.matches("details") ? each.dataset.name : `${each.name} ${each.value}`);
  const ticked = new Set([...main.querySelectorAll("input:checked")].map(idOf));
  const opened = new Map([...main.querySelectorAll("details")].map((each) => [idOf(each), each.open]));
  const focused = document.activeElement.matches("[type=checkbox]") && idOf(document.activeElement);
  const cardId = (card) => card.querySelector("thead")?.textContent;
  const cards = [...main.querySelectorAll(".card")];
  const scrolled = new Map(cards.map((card) => [cardId(card), [card.scrollLeft, card.scrollTop]]));
  return (part) => {
    for (const each of [part, ...part.querySelectorAll("[type=checkbox], details, .card")]) {
      if (each.matches("details")) each.open = opened.get(idOf(each)) ?? each.open;
      if (each.matches(".card")) each.scrollTo(...(scrolled.get(cardId(each)) ?? [0, 0]));
      if (each.matches("[type=checkbox]")) {
        each.checked = ticked.has(idOf(each));
        if (focused === idOf(each)) each.focus({ preventScroll: true });
      }
    }
  };
}

// Only the parts that changed are replaced, and never one that takes typing.
function update(main, fresh) {
  const restore = remember(main);
  const unused = new Set(main.children);
  const parts = [...fresh.children].map((part) => {
    const source = sourceOf(part);
    const same = [...unused].find((each) => sources.get(each) === source);
    unused.delete(same);
    sources.set(part, source);
    return same ?? part;
  });
  for (const part of unused) {
    part.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
    part.remove();
  }
  parts.forEach((part, at) => {
    if (part.parentNode === main) return;
    main.insertBefore(part, main.children[at] ?? null);
    restore(part);
  });
  main.dataset.refresh = fresh.dataset.refresh;
}

function sourceOf(part) {
  return part.matches("[role=search]") ? "search" : part.outerHTML;
}

async function keepFresh(main) {
  const announce = (text) => (document.getElementById("stale").textContent = text);
  while (Number(main.dataset.refresh)) {
    await new Promise((resume) => setTimeout(resume, 1000 * main.dataset.refresh));
    if (document.hidden) continue;
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(30_000) }).catch(() => null);
    const html = reply?.ok ? await reply.text().catch(() => "") : "";
    if (!html) {
      announce(`Not up to date: the results service ${reply ? `answers ${reply.status}` : "does not answer"}`);
    } else if (getSelection().type === "Range" && !document.activeElement.closest("[role=search]")) {
      announce("Paused while text is selected");
    } else {
      announce("");
      update(main, new DOMParser().parseFromString(html, "text/html").querySelector("main"));
      await drawAll();
    }
  }
}

const main = document.querySelector("main");
for (const part of main.children) sources.set(part, sourceOf(part));
new ResizeObserver(drawAll).observe(main);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
addEventListener("beforeprint", () => forPaper(true));
addEventListener("afterprint", () => forPaper(false));
document.addEventListener("toggle", drawAll, true);
document.addEventListener("click", ({ target }) => target.matches(".save") && savePicture(target.parentNode));
document.addEventListener("change", ({ target }) => target.matches("select") && target.form.submit());
keepFresh(main);
