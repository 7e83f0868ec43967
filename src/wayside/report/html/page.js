"use strict";

function sortByColumn(header) {
  const table = header.closest("table"), body = table.tBodies[0];
  const ascending = header.getAttribute("aria-sort") !== "ascending";
  for (const cell of table.tHead.rows[0].cells) cell.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const compareRows = (firstRow, secondRow) => {
    const [a, b] = [firstRow, secondRow].map((row) => row.cells[header.cellIndex]);
    const [x, y] = [a.dataset.value, b.dataset.value];
    if ((x === undefined) !== (y === undefined)) return x === undefined ? 1 : -1; // Empty cells go last.
    const order = x === undefined ? a.textContent.localeCompare(b.textContent, "en", { numeric: true }) : x - y;
    return ascending ? order : -order;
  };
  body.append(...[...body.rows].sort(compareRows));
}

for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => sortByColumn(button.parentElement));
}

function initializeReplay(data) {
  const [canvas, slider, playButton, clock] = ["moving", "time", "play", "clock"].map(
    (id) => document.getElementById(id),
  );
  const positions = new Uint16Array(Uint8Array.from(atob(data.positions), (character) => character.charCodeAt(0)).buffer);
  const frameOffsets = [0];
  for (const count of data.counts) frameOffsets.push(frameOffsets.at(-1) + count);
  const [left, bottom, width, height] = data.frame.map((fraction) => `${100 * fraction}%`);
  Object.assign(canvas.style, { left, bottom, width, height });
  const isWithinRange = (a, b, range) => (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 <= range ** 2;

  function formatTimeOfDay(seconds) {
    const padTwoDigits = (number) => String(Math.floor(number)).padStart(2, "0");
    const day = data.clock + data.times.at(-1) > 86400 ? `Day ${1 + Math.floor(seconds / 86400)}, ` : "";
    return `${day}${padTwoDigits((seconds / 3600) % 24)}:${padTwoDigits((seconds / 60) % 60)}:${padTwoDigits(seconds % 60)}`;
  }

  function drawFrame() {
    const frame = Number(slider.value), context = canvas.getContext("2d"), markerSize = 2 * devicePixelRatio;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const toPixel = ([x, y]) => [(x / data.size[0]) * canvas.width, (1 - y / data.size[1]) * canvas.height];
    const vehicles = [], inContact = new Set(), covered = new Set();
    for (let index = frameOffsets[frame]; index < frameOffsets[frame + 1]; index++) {
      vehicles.push(positions.subarray(2 * index, 2 * index + 2));
    }
    let contactCount = 0;
    context.beginPath();
    vehicles.forEach((vehicle, index) => {
      if (data.sites.some((site) => isWithinRange(vehicle, site, data.siteRange))) covered.add(vehicle);
      for (let peerIndex = 0; peerIndex < index; peerIndex++) {
        if (!isWithinRange(vehicle, vehicles[peerIndex], data.range)) continue;
        contactCount++;
        inContact.add(vehicle).add(vehicles[peerIndex]);
        context.moveTo(...toPixel(vehicle));
        context.lineTo(...toPixel(vehicles[peerIndex]));
      }
    });
    Object.assign(context, { strokeStyle: "#009e73", lineWidth: 0.8 * markerSize });
    context.stroke();
    for (const vehicle of vehicles) {
      context.beginPath();
      context.arc(...toPixel(vehicle), inContact.has(vehicle) ? 1.7 * markerSize : 1.2 * markerSize, 0, 2 * Math.PI);
      context.fillStyle = inContact.has(vehicle) ? "#009e73" : "#1f2933";
      context.fill();
    }
    const coverageText = data.sites.length ? `, ${covered.size} in coverage` : "";
    clock.textContent = `${formatTimeOfDay(data.clock + data.times[frame])}: ${vehicles.length} vehicles, ${contactCount} contacts${coverageText}`;
  }

  let timer = null;
  playButton.addEventListener("click", () => {
    const advanceFrame = () => { slider.value = (Number(slider.value) + 1) % data.times.length; drawFrame(); };
    timer = timer === null ? setInterval(advanceFrame, 120) : (clearInterval(timer), null);
    playButton.textContent = timer === null ? "Play" : "Pause";
  });
  slider.addEventListener("input", drawFrame);
  new ResizeObserver(drawFrame).observe(canvas);
  drawFrame();
}

const replayElement = document.getElementById("replay");
if (replayElement) initializeReplay(JSON.parse(replayElement.textContent));
