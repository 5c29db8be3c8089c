// Loading, drawing, playing and recording sound.
import { call } from "./common.js";

let context;
let playing;
const audio = () => (context ??= new AudioContext());

export async function load(path, parameters) {
  return audio().decodeAudioData(await (await call("GET", path, parameters)).arrayBuffer());
}

const peakOf = (samples) => samples.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 1e-4);

// `marked` is [start, end] and `cursor` a time, both in seconds into the buffer.
export function draw(canvas, buffer, marked, cursor) {
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const height = (canvas.height = canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const [tint, accent, wave, ink] = ["--tint", "--accent", "--wave", "--ink"].map((name) => style.getPropertyValue(name));
  const samples = buffer.getChannelData(0);
  const scale = height / 2 / (buffer.peak ??= peakOf(samples));
  const [left, right] = (marked ?? [0, 0]).map((seconds) => (seconds / buffer.duration) * width);
  pen.fillStyle = tint;
  pen.fillRect(left, 0, right - left, height);
  for (let x = 0; x < width; x++) {
    const size = peakOf(samples.subarray((x * samples.length) / width, ((x + 1) * samples.length) / width)) * scale;
    pen.fillStyle = x >= left && x < right ? accent : wave;
    pen.fillRect(x, height / 2 - size - 0.5, 1, 2 * size + 1);
  }
  pen.fillStyle = ink;
  if (cursor !== undefined) pen.fillRect((cursor / buffer.duration) * width, 0, devicePixelRatio, height);
}

export function stop() {
  playing?.stop();
  playing = undefined;
}

// Calls `onMove` with the time while it plays, and with nothing once it has ended.
export function play(buffer, [start, end] = [0, buffer.duration], onMove = () => {}) {
  stop();
  audio().resume();
  const source = (playing = new AudioBufferSourceNode(audio(), { buffer }));
  // Field recordings are often faint.
  const gain = Math.min(0.7 / (buffer.peak ??= peakOf(buffer.getChannelData(0))), 20);
  source.connect(new GainNode(audio(), { gain })).connect(audio().destination);
  source.onended = () => playing === source && (playing = undefined);
  source.start(0, start, end - start);
  const began = audio().currentTime;
  (function follow() {
    if (playing !== source) return onMove();
    onMove(start + audio().currentTime - began);
    requestAnimationFrame(follow);
  })();
}

const LONGEST_RECORDING_MS = 15000;

// Resolves to a function that ends the recording, and a promise of its sound.
export async function record() {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only on localhost or over HTTPS. Choose a file instead.");
  stop();
  const wish = { audio: { echoCancellation: false, noiseSuppression: false, autoGainControl: false } };
  const stream = await navigator.mediaDevices.getUserMedia(wish).catch(() => {
    throw new Error("No microphone is available. Allow it in the browser's address bar, or choose a file instead.");
  });
  const recorder = new MediaRecorder(stream);
  const sound = new Promise((resolve) => (recorder.ondataavailable = (event) => resolve(event.data)));
  sound.then(() => stream.getTracks().forEach((track) => track.stop()));
  recorder.start();
  setTimeout(() => recorder.stop(), LONGEST_RECORDING_MS);
  return { finish: () => recorder.stop(), sound };
}
