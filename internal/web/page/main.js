// Keeps the page in step with the daemon, and says so plainly when it is not.

import { byId, duration, moment, toneOf } from "./dom.js";
import { showCluster } from "./cluster.js";
import { showHistory } from "./history.js";
import { showServices } from "./services.js";

// The daemon speaks every second.
const patience = 5000;

let source, cluster;
let heard = 0;
let attempted = 0;
let broken = false;

function connect() {
  source?.close();
  source = new EventSource("events");
  attempted = Date.now();
  const on = (name, show) => source.addEventListener(name, (message) => show(JSON.parse(message.data)));
  on("services", showServices);
  on("history", showHistory);
  on("cluster", (status) => {
    showCluster(status);
    [cluster, heard, broken] = [status, Date.now(), false];
    document.querySelector("main").hidden = false;
    showLiveness();
  });
  source.onerror = () => {
    broken = true;
    showLiveness();
  };
}

function showLiveness() {
  const silence = Date.now() - (heard || performance.timeOrigin);
  const stale = broken || silence > patience;
  if (!cluster && !stale) return;
  const state = stale ? "stale" : "live";
  Object.assign(byId("liveness"), { textContent: state, className: `badge ${toneOf(state)}` });
  document.body.classList.toggle("stale", stale);
  byId("stale").hidden = !stale;
  if (!cluster) {
    byId("stale").textContent = "This node sends no status. Trying again.";
    return;
  }
  if (stale) {
    byId("stale").textContent =
      `Out of date: no word from ${cluster.node} for ${duration(Math.ceil(silence / 1000))}. ` +
      `This is how things stood at ${moment(heard)}. Trying again; another node may know more.`;
  }
  const mark = stale ? "Out of date · " : cluster.survives ? "" : "At risk · ";
  document.title = `${mark}${cluster.cluster || cluster.node} · Picket`;
}

// A browser never notices a peer that lost power, and gives up after a refusal.
setInterval(() => {
  showLiveness();
  if (Date.now() - Math.max(heard, attempted) > patience) connect();
}, 1000);
connect();
