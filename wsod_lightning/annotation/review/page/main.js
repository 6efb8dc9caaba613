// Ties the page together: which mask is on screen, and what each key and button does.

import { Decisions, stateOf, wordOf } from "./decisions.js";
import { address, ask, picture } from "./server.js";
import { Stage } from "./stage.js";
import { Strip } from "./strip.js";

const AHEAD = 3; // masks whose pictures and features are made ready
const BRUSHES = [3, 6, 10, 16, 24, 36, 54, 80, 120];
const STATES = { open: "To do", accepted: "Accepted", mended: "Mended", rejected: "Rejected" };
const HINTS = {
  click: "Click an object to add it, or a marked one to remove it. Shift takes a part; [ and ] resize the last click.",
  brush: "Drag to add. Shift erases. The wheel zooms, and the right button moves the photo.",
  eraser: "Drag to erase. Shift adds. The wheel zooms, and the right button moves the photo.",
};
const KEYS = {
  ...{ a: "accept", enter: "accept", r: "reject", w: "rename", f: "filter", o: "original", "?": "help", 0: "fit" },
  ...{ arrowleft: "previous", arrowup: "previous", arrowright: "next", arrowdown: "next", z: "undo" },
  ...{ c: "click", b: "brush", e: "eraser", delete: "clear", backspace: "clear" },
  ...{ "[": "smaller", "-": "smaller", "]": "larger", "+": "larger", "=": "larger" },
};
const REPEATING = ["previous", "next", "smaller", "larger"];

const $ = (id) => document.getElementById(id);
const button = (command) => document.querySelector(`[data-do=${command}]`);
const number = (count) => count.toLocaleString("en");

const listing = await ask("items").catch((error) => {
  showPlaceholder(error.message);
  throw error;
});
const items = listing.items.map((item, number) => ({ ...item, number, clicks: [] }));
let shown = []; // as the filters were when last set, so that a decision moves nothing
let current = null;
let staged = null; // the item on the stage, which lags behind `current` while its photo loads
let reach = listing.reach.usual;
let status = null;

const strip = new Strip($("strip"), go);
const decisions = new Decisions({
  changed: refresh,
  failed(error) {
    if (error.item && error.item !== current) go(error.item);
    say(error.reply?.decision === undefined ? `Not saved. ${error.message}` : error.message, "rejected");
  },
});
const stage = new Stage(document.querySelector("canvas"), $("ring"), {
  clicked(point, part) {
    if (staged !== current) return;
    reach = listing.reach.usual - part;
    decisions.act(current, { kind: "click", point, reach });
  },
  async stroked(stroke) {
    await decisions.act(staged, { kind: "stroke", ...stroke });
    stroke.answered = true;
    updateMask();
  },
});

const commands = {
  accept: () => judge("accept"),
  reject: () => judge("reject"),
  previous: () => go(shown[shown.indexOf(current) - 1] ?? current),
  next: () => go(shown[shown.indexOf(current) + 1] ?? current),
  rename: () => $("word").select(),
  filter: () => ($("word-filter").focus(), $("word-filter").showPicker?.()),
  clear: () => decisions.act(current, { kind: "clear" }),
  original: () => current.confidence !== null && decisions.act(current, { kind: "original" }),
  undo: async () => go((await decisions.undo()) ?? current),
  redo: async () => go((await decisions.redo()) ?? current),
  click: () => choose("click"),
  brush: () => choose("brush"),
  eraser: () => choose("eraser"),
  smaller: () => ($("size").stepDown(), resize()),
  larger: () => ($("size").stepUp(), resize()),
  fit: () => stage.fit(),
  help: () => $("help").showModal(),
};

function run(command) {
  $("message").hidden = true;
  if (current || ["filter", "help", "undo", "redo"].includes(command)) commands[command]();
}

// The masks still to do after this one, then those before it.
function upcoming() {
  const place = shown.indexOf(current);
  return [...shown.slice(place + 1), ...shown.slice(0, place)].filter((item) => stateOf(item) === "open");
}

function judge(kind) {
  const [following] = upcoming();
  const wasLast = !following && ["open", "mended"].includes(stateOf(current));
  decisions.judge(current, kind);
  go(following ?? shown[shown.indexOf(current) + 1] ?? current);
  if (wasLast) say(`Done: every mask ${shown.length < items.length ? "in this list " : ""}has a decision.`, "accepted");
}

async function go(item) {
  if (item && !shown.includes(item)) {
    $("word-filter").value = $("state-filter").value = ""; // an undo has led outside the filters
    shown = items;
  }
  if (item !== current) reach = listing.reach.usual;
  current = item;
  strip.show(shown, current);
  refresh();
  if (!item) return empty(items.length ? "No mask fits these filters." : "This folder has no masks.");
  if (item === staged) return;
  try {
    const [photo, mask] = await loadInTurn(item);
    if (item !== current) return;
    staged = item;
    stage.show(photo, mask);
    showPlaceholder(null);
    refresh();
    lookAhead();
  } catch (error) {
    if (item === current) empty(error.message);
  }
}

// While an arrow key is held, the photos that are passed over are never asked for.
let loading = Promise.resolve();
function loadInTurn(item) {
  const load = () => (item === current ? Promise.all([picture(item, "photo"), picture(item, "mask")]) : []);
  return (loading = loading.then(load, load));
}

async function lookAhead() {
  const [item, next] = [current, shown[shown.indexOf(current) + 1]];
  const soon = [...new Set([...upcoming().slice(0, AHEAD), next ?? item])];
  try {
    await ask("upcoming", [item, ...soon].map((each) => each.number));
    for (const each of soon) if (item === current) await Promise.all([picture(each, "photo"), picture(each, "mask")]);
  } catch {
    // Whatever is wrong is said when that photo's turn comes.
  }
}

function empty(text) {
  staged = null;
  stage.show(null, null);
  showPlaceholder(text);
}

async function updateMask() {
  const item = staged;
  if (!item) return;
  const [source, held] = [address(item, "mask"), stage.strokes.filter((stroke) => stroke.answered)];
  if (stage.mask.getAttribute("src") === source && !held.length) return;
  const mask = await picture(item, "mask").catch((error) => say(error.message, "rejected"));
  if (!mask || item !== staged || source !== address(item, "mask")) return;
  Object.assign(stage, { mask, strokes: stage.strokes.filter((stroke) => !held.includes(stroke)) });
  stage.draw();
}

function filter() {
  const [word, state] = [$("word-filter").value, $("state-filter").value];
  shown = items.filter((item) => (!word || wordOf(item) === word) && (!state || stateOf(item) === state));
  go(shown.find((item) => stateOf(item) === "open") ?? shown[0] ?? null);
}

function choose(tool) {
  stage.tool = tool;
  stage.draw();
  refresh();
}

function resize() {
  const size = $("size").valueAsNumber;
  if (stage.tool !== "click") stage.brush = BRUSHES[size];
  else if (size !== reach) decisions.resizeClick(current, (reach = size));
  stage.draw();
}

function refresh() {
  showProgress();
  showWords();
  showCurrent();
  showTools();
  showStatus();
  strip.draw();
  updateMask();
}

function showProgress() {
  const counts = Object.groupBy(items, stateOf);
  for (const bar of $("progress").children) {
    bar.style.width = `${(100 * (counts[bar.className]?.length ?? 0)) / items.length}%`;
  }
  const decided = items.length - (counts.open?.length ?? 0);
  $("tally").textContent = `${number(decided)} of ${number(items.length)} decided · least confident first`;
}

function showWords() {
  const chosen = $("word-filter").value;
  const groups = Map.groupBy(items, wordOf);
  const words = [...new Set([...groups.keys(), chosen])].filter(Boolean).sort(new Intl.Collator().compare);
  const labels = ["All words", ...words.map((word) => `${word} (${number(groups.get(word)?.length ?? 0)})`)];
  if (labels.join() === [...$("word-filter").options].map((option) => option.textContent).join()) return;
  $("word-filter").replaceChildren(...["", ...words].map((word, place) => new Option(labels[place], word)));
  $("word-filter").value = chosen;
  $("words").replaceChildren(...words.map((word) => new Option(word)));
}

function showCurrent() {
  for (const id of ["naming", "state", "about", "place"]) $(id).style.visibility = current ? "" : "hidden";
  if (!current) return;
  if (document.activeElement !== $("word")) $("word").value = wordOf(current);
  $("state").className = stateOf(current);
  $("state").textContent = STATES[stateOf(current)];
  $("photo").textContent = $("photo").title = current.photo;
  const details = [
    current.confidence === null ? "from an earlier review" : `confidence ${current.confidence.toFixed(2)}`,
    !current.found && "the model found none",
    wordOf(current) !== current.word && `was “${current.word}”`,
  ];
  $("details").textContent = details.filter(Boolean).join(" · ");
  $("place").textContent = `${number(shown.indexOf(current) + 1)} / ${number(shown.length)}`;
}

function showTools() {
  const clicking = stage.tool === "click";
  for (const tool in HINTS) button(tool).ariaPressed = tool === stage.tool;
  $("size").max = clicking ? listing.reach.most : BRUSHES.length - 1;
  $("size").value = clicking ? reach : BRUSHES.indexOf(stage.brush);
  $("sizing").title = clicking ? "How much the last click takes" : "The brush's size";
  button("undo").disabled = !decisions.done.length;
  button("redo").disabled = !decisions.undone.length;
  button("original").disabled = !current?.decision || current.confidence === null;
}

function showStatus() {
  const { model, exports, stopped } = status ?? {};
  const noClicks = model?.problem && `Clicks do not work, but the brush does. ${model.problem}`;
  const waiting = noClicks || (!model?.loaded && "The model is loading. Until it is there, a click waits.");
  $("hint").textContent = $("hint").title = (stage.tool === "click" && waiting) || HINTS[stage.tool];
  const problem = stopped || (exports?.problem && `Saved, but not exported. ${exports.problem}`);
  const formats = exports?.formats.join(", ");
  const exported = !formats ? "" : exports.behind ? " · exporting…" : ` · ${formats} up to date`;
  $("saving").textContent = problem || (decisions.waiting ? "Saving…" : `Saved${exported}`);
  $("saving").className = problem ? "rejected" : "";
  $("stage").classList.toggle("busy", decisions.waiting > 0);
  if (decisions.waiting && exports) exports.behind = true;
}

function showPlaceholder(text) {
  Object.assign($("placeholder"), { textContent: text, hidden: !text });
}

function say(text, className) {
  Object.assign($("message"), { textContent: text, className, hidden: false });
}

async function watchStatus() {
  status = await ask("status").catch((error) => ({ stopped: error.message }));
  showStatus();
  if (!status.stopped) setTimeout(watchStatus, 1000);
}

function showBare(bare) {
  stage.bare = bare;
  stage.draw();
}

addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  if (event.target.matches("#word, option") || $("help").open) {
    if (key === "escape") event.target.blur();
    if (key === "?") $("help").close();
    return;
  }
  if (event.target.matches("button, select") && ["enter", " "].includes(key)) return;
  const browsers = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if ((browsers && key !== "z") || !(key === " " || Object.hasOwn(KEYS, key))) return;
  event.preventDefault();
  if (key === " ") return showBare(true);
  const command = key === "z" && event.shiftKey ? "redo" : KEYS[key];
  if (!event.repeat || REPEATING.includes(command)) run(command);
});
addEventListener("keyup", (event) => event.key === " " && showBare(false));
addEventListener("blur", () => showBare(false));
addEventListener("beforeunload", (event) => decisions.waiting && event.preventDefault());

// The mouse leaves no control focused, so that the keys go on working.
addEventListener("mousedown", (event) => {
  if (event.target.closest("input, select, dialog, #about, #message")) return;
  event.preventDefault();
  document.activeElement.blur();
  $("message").hidden = true;
});
for (const each of document.querySelectorAll("[data-do]")) each.addEventListener("click", () => run(each.dataset.do));
for (const each of $("filters").children) each.addEventListener("change", () => (each.blur(), filter()));
$("size").addEventListener("input", resize);
$("size").addEventListener("change", () => $("size").blur());
$("word").addEventListener("blur", showCurrent);
$("word").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  const word = $("word").value;
  $("word").blur();
  if (word.trim() && word !== wordOf(current)) decisions.act(current, { kind: "rename", word });
});

document.title = `${listing.title} · review`;
$("title").textContent = listing.title;
filter();
watchStatus();
