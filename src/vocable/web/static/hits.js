// The list of hits: listening, and deciding by mouse or keyboard.
import { $, baseName, call, clock, counted, reporting } from "./common.js";
import { draw, load, play, stop } from "./sound.js";

const CONTEXT_SECONDS = 1.5;
let rows = []; // { hit, item, sound }
let current = -1;
let term;
let onDecided;
// Decisions are sent in the order they were made.
let saving = Promise.resolve();
export const allSaved = () => saving;

const offset = (hit) => Math.max(hit.start - CONTEXT_SECONDS, 0);
const wordIn = (hit) => [hit.start - offset(hit), hit.end - offset(hit)];

function soundOf(row) {
  const { recording, channel, end, file } = row.hit;
  if (recording === null) throw new Error(`${file} is no longer in the index. Add it again with “vocable index”.`);
  row.sound ??= load(`recordings/${recording}/audio`, { start: offset(row.hit), end: end + CONTEXT_SECONDS, channel });
  return row.sound.catch((error) => {
    row.sound = undefined;
    throw error;
  });
}

const paint = (row, buffer, cursor) => draw(row.item.querySelector("canvas"), buffer, wordIn(row.hit), cursor);

// Only rows that come into view fetch their sound.
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const row = rows.find(({ item }) => item === target);
    if (isIntersecting && row && row.hit.recording !== null) reporting(async () => paint(row, await soundOf(row)))();
  }
});

const listen = reporting(async (wordOnly = false) => {
  const row = rows[current];
  const buffer = await soundOf(row);
  if (row !== rows[current]) return;
  play(buffer, wordOnly ? wordIn(row.hit) : undefined, (cursor) => {
    row.item.classList.toggle("playing", cursor !== undefined);
    paint(row, buffer, cursor);
  });
});

function moveTo(number) {
  current = Math.min(Math.max(number, 0), rows.length - 1);
  rows.forEach(({ item }, at) => (item.ariaCurrent = at === current));
  // Letters typed into a field must never turn into decisions.
  if (!document.activeElement.matches("input:not([type=file])")) rows[current]?.item.focus({ preventScroll: true });
  rows[current]?.item.scrollIntoView({ block: "nearest" });
}

function showVerdicts() {
  for (const { hit, item } of rows) {
    item.classList.toggle("accepted", hit.accepted === true);
    item.classList.toggle("rejected", hit.accepted === false);
    item.querySelector(".accept").textContent = hit.accepted === true ? "Accepted" : "Accept";
    item.querySelector(".reject").textContent = hit.accepted === false ? "Rejected" : "Reject";
  }
  const count = (verdict) => rows.filter(({ hit }) => hit.accepted === verdict).length;
  const tally = `${count(null)} to review, ${count(true)} accepted, ${count(false)} rejected`;
  $("tally").textContent = rows.length ? `${counted(rows.length, "hit")}: ${tally}` : "No hits";
}

// A verdict is shown only once the server has saved it.
function decide(row, accepted) {
  const path = `terms/${term}/decisions`;
  saving = saving.then(
    reporting(async () => {
      if (row.hit.recording === null) soundOf(row);
      await call("PUT", path, {}, { ...row.hit, accepted }).catch((error) => {
        stop();
        moveTo(rows.indexOf(row));
        throw new Error(`That decision was not saved. ${error.message}`);
      });
      row.hit.accepted = accepted;
      showVerdicts();
      await onDecided();
    }),
  );
}

function decideAndGoOn(accepted) {
  decide(rows[current], accepted);
  const next = rows.findIndex(({ hit }, at) => at > current && hit.accepted === null);
  if (next < 0) return stop();
  moveTo(next);
  listen();
}

function makeRow(hit, number) {
  const item = $("hit").content.firstElementChild.cloneNode(true);
  const row = { hit, item };
  const part = (selector) => item.querySelector(selector);
  Object.assign(part(".file"), { textContent: baseName(hit.file), title: hit.file });
  part(".time").textContent = `${clock(hit.start)} – ${clock(hit.end)}${hit.channel > 1 ? `, channel ${hit.channel}` : ""}`;
  part(".score").textContent = hit.score.toFixed(2);
  item.addEventListener("click", () => moveTo(number), { capture: true });
  part(".play").onclick = part("canvas").onclick = () => listen();
  // A second click takes the decision back, but a double click does not.
  const toggle = (verdict) => (click) => click.detail < 2 && decide(row, hit.accepted === verdict ? null : verdict);
  part(".accept").onclick = toggle(true);
  part(".reject").onclick = toggle(false);
  return row;
}

export function showHits(termNumber, hits) {
  stop();
  watcher.disconnect();
  term = termNumber;
  rows = hits.toSorted((a, b) => b.score - a.score).map(makeRow);
  $("hits").replaceChildren(...rows.map(({ item }) => item));
  rows.forEach(({ item }) => watcher.observe(item));
  $("keys").hidden = !rows.length;
  showVerdicts();
  moveTo(rows.findIndex(({ hit }) => hit.accepted === null));
}

export function setUpHits(decided, searchAgain) {
  onDecided = decided;
  const step = (by) => () => (moveTo(current + by), listen());
  const keys = {
    arrowdown: step(1), j: step(1), arrowup: step(-1), k: step(-1),
    " ": () => listen(), w: () => listen(true), escape: stop, s: searchAgain,
    a: () => decideAndGoOn(true), r: () => decideAndGoOn(false), u: () => decide(rows[current], null),
  };
  addEventListener("keydown", (event) => {
    // On a keyboard with another script, the key's place stands in for its letter.
    const key = /^[ -~]+$/.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
    const typing = event.target.matches("input, select") || (key === " " && event.target.matches("button"));
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !keys[key] || !rows.length) return;
    event.preventDefault();
    if (!event.repeat || key.startsWith("arrow")) keys[key]();
  });
}
