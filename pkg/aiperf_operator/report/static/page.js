// Draws the plots and, in the dashboard, keeps a live page up to date.
"use strict";

const BUTTONS = [["toImage", "zoom2d", "pan2d", "resetScale2d"]];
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

async function draw(element) {
  await (plotly ??= loadPlotly());
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(name);
  const { data, layout } = JSON.parse(element.dataset.figure);
  const axis = {
    automargin: true,
    ticklabelstandoff: 4,
    gridcolor: colour("--grid"),
    zerolinecolor: colour("--line"),
    exponentformat: "none",
    hoverformat: ",.4~r",
    minorloglabels: "complete",
  };
  await Plotly.newPlot(
    element,
    data,
    {
      ...layout,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
      font: { family: style.fontFamily, size: 12, color: colour("--muted") },
      paper_bgcolor: colour("--card"),
      plot_bgcolor: colour("--card"),
      margin: { l: 44, r: 12, t: 28, b: 36 },
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", maxheight: 0.6, font: { size: 11 } },
    },
    { responsive: true, displaylogo: false, modeBarButtons: BUTTONS },
  );
}

// A plot in a closed section is drawn when that opens, so a long report starts quickly.
async function drawVisible() {
  for (const element of document.querySelectorAll("[data-figure]:not([data-drawn])")) {
    if (!element.closest("details:not([open])") && !("drawn" in element.dataset)) {
      element.dataset.drawn = "";
      await draw(element);
    }
  }
}

function inUse(main) {
  const touched = "details[open]:not([data-open]), input:checked, input:focus, select:focus, .plot:hover";
  return document.hidden || main.querySelector(touched) || String(getSelection());
}

async function keepFresh() {
  let main = document.querySelector("main");
  let shown;
  while (Number(main.dataset.refresh)) {
    await new Promise((resume) => setTimeout(resume, 1000 * main.dataset.refresh));
    if (inUse(main)) continue;
    const reply = await fetch(location.href).catch(() => null);
    const html = reply?.ok ? await reply.text().catch(() => "") : "";
    document.getElementById("stale").hidden = Boolean(html);
    if (!html || html === shown || inUse(main)) continue;
    shown = html;
    const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("main");
    main.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
    main.replaceWith(fresh);
    main = fresh;
    await drawVisible();
  }
}

document.addEventListener("toggle", drawVisible, true);
document.addEventListener("change", (event) => event.target.matches("select") && event.target.form.submit());
drawVisible().then(keepFresh);
