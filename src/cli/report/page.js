"use strict";
const timeline = document.getElementById("timeline");
const axis = document.getElementById("axis");
const selection = document.getElementById("selection");
const total = Number(timeline.dataset.seconds);
let view = { start: 0, seconds: total };

function tickLabel(seconds, step) {
  const end = view.start + view.seconds;
  const [scale, unit] = end >= 2 ? [1, "s"] : end >= 2e-3 ? [1e3, "ms"] : [1e6, "us"];
  const decimals = Math.max(0, -Math.floor(Math.log10(step * scale) + 1e-9));
  return `${(seconds * scale).toFixed(decimals)} ${unit}`;
}

function draw() {
  const pixels = Math.max(axis.clientWidth, 100);
  const least = (view.seconds * 90) / pixels;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.ceil(view.start / step);
  const place = (seconds) => (seconds - view.start) / view.seconds;
  axis.replaceChildren();
  for (let tick = first; place(tick * step) < 1 - 50 / pixels; tick++) {
    const label = axis.appendChild(document.createElement("span"));
    label.textContent = tickLabel(tick * step, step);
    label.style.left = `${100 * place(tick * step)}%`;
  }
  timeline.style.setProperty("--zoom", `${(100 * total) / view.seconds}%`);
  timeline.style.setProperty("--shift", `${100 * place(0)}%`);
  timeline.style.setProperty("--tick", `${(pixels * step) / view.seconds}px`);
  timeline.style.setProperty("--phase", `${pixels * place(first * step)}px`);
}

function shareAt(event) {
  const box = axis.getBoundingClientRect();
  return Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
}

let anchor = null;
timeline.addEventListener("mousedown", (event) => (anchor = event.button ? null : shareAt(event)));
addEventListener("mousemove", (event) => {
  selection.hidden = anchor === null;
  if (anchor === null) return;
  const here = shareAt(event);
  selection.style.left = `${axis.offsetLeft + axis.clientWidth * Math.min(anchor, here)}px`;
  selection.style.width = `${axis.clientWidth * Math.abs(here - anchor)}px`;
});
addEventListener("mouseup", (event) => {
  const width = anchor === null ? 0 : Math.abs(shareAt(event) - anchor);
  if (width * axis.clientWidth > 4) {
    // A browser lays out nothing much wider than this makes the strips.
    const seconds = Math.max(width * view.seconds, total / 1e4);
    view = { start: view.start + Math.min(anchor, shareAt(event)) * view.seconds, seconds };
    draw();
  }
  anchor = null;
  selection.hidden = true;
});
timeline.addEventListener("dblclick", () => {
  view = { start: 0, seconds: total };
  draw();
});
addEventListener("resize", draw);
draw();

// Pointing at a step anywhere shows it everywhere.
const stepsOf = (element) => (element.dataset.steps ?? element.dataset.from).match(/\d+/g) ?? [];
const marked = [...document.querySelectorAll("[data-steps], [data-from]")];
addEventListener("mouseover", (event) => {
  const pointed = event.target.closest("[data-steps]");
  const steps = new Set(pointed ? stepsOf(pointed) : []);
  timeline.classList.toggle("focused", steps.size > 0);
  for (const element of marked) {
    element.classList.toggle("lit", stepsOf(element).some((step) => steps.has(step)));
  }
});
