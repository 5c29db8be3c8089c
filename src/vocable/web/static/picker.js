// Selecting a query on a recording's waveform.
import { $, clock, element, get, reporting } from "./common.js";
import { draw, load, play } from "./sound.js";

const SHOWN_SECONDS = 12;
let recordings = [];
let view; // { buffer, start, recording, channel }
let requests = 0;

const chosen = () => recordings[$("recording").selectedIndex];

function selection() {
  const span = [$("from").valueAsNumber, $("to").valueAsNumber];
  return span[1] > span[0] ? span : undefined;
}

const inView = () => selection()?.map((time) => Math.min(Math.max(time - view.start, 0), view.buffer.duration));

function paint(cursor) {
  $("use-selection").disabled = !view || !selection();
  if (view) draw($("overview"), view.buffer, inView(), cursor);
  else $("overview").width = 0;
}

function select(span) {
  [$("from").value, $("to").value] = span ? span.map((time) => time.toFixed(2)) : ["", ""];
  paint();
}

async function showPosition() {
  const request = ++requests;
  view = undefined;
  paint();
  $("picker-hint").textContent = chosen() ? "Loading…" : "No recording has that name.";
  if (!chosen()) return;
  const [recording, start, channel] = [chosen().id, $("position").valueAsNumber, $("channel").value];
  const buffer = await load(`recordings/${recording}/audio`, { start, end: start + SHOWN_SECONDS, channel }).finally(() => {
    if (request === requests) $("picker-hint").textContent = "";
  });
  if (request !== requests) return;
  view = { buffer, start, recording, channel };
  $("picker-hint").textContent = `Showing ${clock(start)} to ${clock(start + buffer.duration)}. Drag across the word.`;
  paint();
}

function showRecording() {
  const { channels = 1, seconds = 0 } = chosen() ?? {};
  const options = Array.from({ length: channels }, (_, n) => new Option(`Channel ${n + 1}`, n + 1));
  $("channel").replaceChildren(...options);
  $("channel").hidden = channels === 1;
  Object.assign($("position"), { value: 0, max: Math.max(Math.ceil(seconds - SHOWN_SECONDS), 0), hidden: seconds <= SHOWN_SECONDS });
  select();
  return showPosition();
}

async function listRecordings() {
  const contains = $("filter").value;
  const found = await get("recordings", { contains });
  if (contains !== $("filter").value) return;
  recordings = found.recordings;
  const options = recordings.map(({ file }) => new Option(file.split(/[\\/]/).slice(-2).join("/")));
  const unlisted = found.count - recordings.length;
  if (unlisted) options.push(element("option", { disabled: true }, `${unlisted} more: filter by name`));
  $("recording").replaceChildren(...options);
  const before = recordings.findIndex(({ id }) => id === view?.recording);
  $("recording").selectedIndex = Math.max(before, 0);
  await (before < 0 ? showRecording() : paint());
}

export function closePicker() {
  $("picker").hidden = true;
  $("browse").ariaExpanded = false;
}

export function setUpPicker(onSpan) {
  $("browse").onclick = reporting(async () => {
    if (!$("picker").hidden) return closePicker();
    $("picker").hidden = false;
    $("browse").ariaExpanded = true;
    await listRecordings();
  });
  $("filter").oninput = reporting(listRecordings);
  $("recording").onchange = reporting(showRecording);
  $("position").onchange = $("channel").onchange = reporting(showPosition);
  $("from").oninput = $("to").oninput = () => paint();
  $("from").onchange = reporting(async () => {
    const from = $("from").valueAsNumber;
    if (!view || !(from < view.start || from > view.start + view.buffer.duration)) return;
    $("position").value = Math.floor(from - 2);
    await showPosition();
  });
  const listen = () => view && play(view.buffer, inView(), paint);
  $("play-selection").onclick = listen;
  const canvas = $("overview");
  const timeAt = (event) => view.start + Math.min(Math.max(event.offsetX / canvas.clientWidth, 0), 1) * view.buffer.duration;
  canvas.onpointerdown = (down) => {
    if (!view) return;
    const anchor = timeAt(down);
    select();
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (move) => select([anchor, timeAt(move)].sort((a, b) => a - b));
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = null;
      if (selection()) listen();
    };
  };
  $("use-selection").onclick = () => {
    const [start, end] = selection();
    onSpan({ recording: view.recording, channel: view.channel, start, end });
  };
}
