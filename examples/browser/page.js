// Takes the visitor's points, and draws them over what the network predicts.
const COLOURS = [[37, 99, 235], [234, 88, 12]];

const canvas = document.querySelector("canvas");
const pen = canvas.getContext("2d");
const status = document.querySelector("#status");
const trainer = new Worker("trainer.js", { type: "module" });
const field = document.createElement("canvas");
let points = [];
let ready = false;

// Each cell has the colour of the likelier kind, and is white where the two are even.
function paintField(chances, side) {
  const image = new ImageData(side, side);
  chances.forEach((chance, i) => {
    const strength = 0.45 * Math.sqrt(Math.abs(2 * chance - 1));
    image.data.set([...COLOURS[chance > 0.5 ? 1 : 0].map((c) => 255 + strength * (c - 255)), 255], 4 * i);
  });
  field.width = field.height = side;
  field.getContext("2d").putImageData(image, 0, 0);
}

function draw() {
  pen.clearRect(0, 0, canvas.width, canvas.height);
  if (points.length > 0) pen.drawImage(field, 0, 0, canvas.width, canvas.height);
  for (const { x, y, kind } of points) {
    const [left, top] = [(x + 1) / 2 * canvas.width, (y + 1) / 2 * canvas.height];
    pen.beginPath();
    kind === 0 ? pen.arc(left, top, 13, 0, 2 * Math.PI) : pen.rect(left - 12, top - 12, 24, 24);
    pen.fillStyle = `rgb(${COLOURS[kind]})`;
    pen.strokeStyle = "white";
    pen.lineWidth = 4;
    pen.fill();
    pen.stroke();
  }
}

trainer.onerror = (event) => (status.textContent = `The network could not be loaded. ${event.message ?? ""}`);
trainer.onmessage = ({ data }) => {
  if (data.ready) {
    ready = true;
    field.getContext("2d").clearRect(0, 0, field.width, field.height);
    status.textContent = `Ready, ${data.threads ? "with threads" : "on one thread"}.`;
  } else if (data.error) {
    status.textContent = data.error;
  } else {
    status.textContent = `Step ${data.steps}, loss ${data.loss.toFixed(4)}`;
    paintField(data.chances, data.side);
  }
  draw();
};

canvas.onclick = (event) => {
  if (!ready) return;
  const kind = Number(document.querySelector("[name=kind]:checked").value);
  const point = { x: 2 * event.offsetX / canvas.clientWidth - 1, y: 2 * event.offsetY / canvas.clientHeight - 1, kind };
  points.push(point);
  trainer.postMessage(point);
  draw();
};

document.querySelector("button").onclick = () => {
  points = [];
  trainer.postMessage(null);
};
