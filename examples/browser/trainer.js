// Trains in a worker, so that the page stays responsive, and sends it a picture after each few steps.
const SIDE = 96;
const STEPS_PER_PICTURE = 4;
// Training rests so many steps after the latest change.
const STEPS_PER_CHANGE = 2000;

// Threads share memory, which a browser allows only to a page that is isolated from other origins.
const threads = self.crossOriginIsolated;
const { default: load } = await import(threads ? "./classifier_threads.js" : "./classifier.js");
const spool = await load();
spool._Reset();

let steps = 0;
let last_step = 0;
let timer = null;

function train() {
  const loss = spool._Train(STEPS_PER_PICTURE);
  const start = spool._Predict(SIDE) / Float32Array.BYTES_PER_ELEMENT;
  const error = spool.UTF8ToString(spool._LastError());
  steps += STEPS_PER_PICTURE;
  postMessage(error ? { error } : { loss, steps, side: SIDE, chances: spool.HEAPF32.slice(start, start + SIDE * SIDE) });
  timer = !error && steps < last_step ? setTimeout(train, 16) : null;
}

// A message is a point, or null to start again.
onmessage = ({ data: point }) => {
  if (point === null) {
    clearTimeout(timer);
    spool._Reset();
    [steps, timer] = [0, null];
    postMessage({ ready: true, threads });
    return;
  }
  spool._AddPoint(point.x, point.y, point.kind);
  last_step = steps + STEPS_PER_CHANGE;
  timer ??= setTimeout(train, 0);
};
postMessage({ ready: true, threads });
