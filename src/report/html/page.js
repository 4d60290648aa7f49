// What the page does beyond showing itself: the theme, copying, the search of the stacks, and the
// map's cursor. It reads and writes only text nodes, so nothing from a target can become markup.
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));

function setUpTheme() {
  const classes = document.documentElement.classList;
  byId("theme").addEventListener("click", () => {
    const systemIsDark = matchMedia("(prefers-color-scheme: dark)").matches;
    const isDark = classes.contains("dark") || (systemIsDark && !classes.contains("light"));
    classes.toggle("dark", !isDark);
    classes.toggle("light", isDark);
  });
}

function setUpCopying(button) {
  button.addEventListener("click", () => {
    navigator.clipboard.writeText(byId("verdict-text").textContent).then(
        () => { button.textContent = "Copied"; },
        () => { button.textContent = "The browser refused to copy"; });
  });
}

// On a narrow screen the graph scrolls sideways.
function showBlamedBox(box) {
  const scroller = box.closest(".scrolls");
  const [inner, outer] = [box, scroller].map((each) => each.getBoundingClientRect());
  scroller.scrollLeft += inner.left + inner.width / 2 - (outer.left + outer.width / 2);
}

// Returns whether the frame has a match.
function markMatches(frame, pattern) {
  const pieces = pattern ? frame.textContent.split(pattern) : [frame.textContent];
  if (pieces.length === 1 && !frame.firstElementChild) return false;
  frame.replaceChildren(...pieces.map((piece, index) => {
    if (index % 2 === 0) return piece;
    const mark = document.createElement("mark");
    mark.textContent = piece;
    return mark;
  }));
  return pieces.length > 1;
}

function setUpStacks(section) {
  const search = byId("stack-search");
  const runs = all(".run", section);
  const frames = all(".frame", section);
  const everyFrame = byId("every-frame");
  let folds = null;  // as they were before the search

  // A match shows the branches that lead to it, and those that it leads to.
  function filter() {
    // The verdict writes "solve()", where a frame has "solve(int)" or just "solve".
    const [, name, brackets] = search.value.trim().match(/^(.*?)(\(\))?$/);
    const words = name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    const pattern = words ? new RegExp(brackets ? `(?<!\\w)(${words})(?!\\w)` : `(${words})`, "i")
                          : null;
    const matches = frames.filter((frame) => markMatches(frame, pattern));
    for (const run of runs) run.hidden = pattern !== null;
    if (!pattern) {
      for (const [details, isOpen] of folds ?? []) details.open = isOpen;
      folds = null;
      byId("matches").textContent = "";
      return;
    }
    folds ??= all("details", section).map((details) => [details, details.open]);
    for (const run of new Set(matches.map((frame) => frame.closest(".run")))) {
      for (const inner of all(".run", run)) inner.hidden = false;
      for (let outer = run; outer; outer = outer.parentElement.closest(".run")) {
        outer.hidden = false;
        outer.open = true;
      }
    }
    const inFirstTree = matches.filter((frame) => !everyFrame.contains(frame)).length;
    if (matches.length > 0) everyFrame.open = inFirstTree === 0;
    const count = inFirstTree || matches.length;
    const below = matches.length - count;
    byId("matches").textContent =
        (count === 1 ? "1 frame matches" : `${count || "No"} frames match`) +
        (below > 0 ? `, and ${below} in the full tree below` : "");
  }

  search.addEventListener("input", filter);
  byId("unfold").addEventListener("click", () => runs.forEach((run) => { run.open = true; }));
  byId("fold").addEventListener("click", () => runs.forEach((run) => { run.open = false; }));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    search.focus();
  });
}

function setUpMap(map) {
  const cells = all("i", map);
  const patterns = byId("patterns").children;
  const story = byId("rank-story");
  let chosen = null;

  // A cell has the index of its sentence's pattern, and the numbers that the zeros stand for.
  function tell(cell) {
    const [pattern, ...numbers] = cell.dataset.story.split(" ");
    story.textContent = patterns[pattern].textContent.replace(/0/g, () => numbers.shift());
  }

  function choose(cell) {
    if (!cell) return;
    chosen?.classList.remove("chosen");
    chosen = cell;
    cell.classList.add("chosen");
    cell.scrollIntoView({block: "nearest"});
    tell(cell);
  }

  const firstOf = (node) => node?.querySelector("i");
  const moves = new Map([
    ["ArrowRight", () => cells[cells.indexOf(chosen) + 1]],
    ["ArrowLeft", () => cells[cells.indexOf(chosen) - 1]],
    ["ArrowDown", () => firstOf(chosen.closest(".node").nextElementSibling)],
    ["ArrowUp", () => firstOf(chosen.closest(".node").previousElementSibling)],
    ["Home", () => cells[0]],
    ["End", () => cells[cells.length - 1]],
  ]);
  map.addEventListener("keydown", (event) => {
    if (!moves.has(event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    choose(chosen ? moves.get(event.key)() : map.querySelector("i.blamed") ?? cells[0]);
  });
  map.addEventListener("click", (event) => choose(event.target.closest("i")));
  byId("rank-search").addEventListener("input", (event) => {
    const rank = event.target.value.trim();
    const cell = cells.find((each) => each.dataset.rank === rank);
    if (!cell) {
      const isInJob = /^\d+$/.test(rank) && Number(rank) < Number(map.dataset.size);
      story.textContent = !rank ? "" : !isInJob ? `The job has no rank ${rank}.` :
          `Rank ${rank} is in the job, but is not drawn here. Try mpiwhy ranks --ranks ${rank}`;
    }
    choose(cell);
  });
}

setUpTheme();
setUpCopying(byId("copy"));
all(".box.blamed").slice(0, 1).forEach(showBlamedBox);
if (byId("stacks")) setUpStacks(byId("stacks"));
if (byId("map")) setUpMap(byId("map"));
for (const tools of all(".scripted")) tools.hidden = false;
