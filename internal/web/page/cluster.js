// The verdict at the top, and a card for each member.

import { badge, byId, duration, el, prose, toneOf, update } from "./dom.js";

export function showCluster(status) {
  byId("name").textContent = status.cluster || "Picket";
  byId("viewpoint").textContent = `as ${status.node} sees it`;
  byId("about").textContent = `Picket ${status.version} · configuration revision ${status.revision}`;
  update(byId("verdict"), [verdict(status)]);
  const members = Object.entries(status.members).sort(([, a], [, b]) => a.witness - b.witness);
  update(byId("members"), members.map(([name, member]) => card(name, member, status)));
}

function verdict(status) {
  const notes = [
    ...status.risks.slice(1), // the summary has the first
    ...status.troubles.map((trouble) => `${status.node}: ${trouble}`),
    ...status.limits,
    status.maintenance && "the cluster is in maintenance: nothing is started, stopped or fenced",
  ].filter(Boolean);
  const tone = !status.survives ? "bad" : status.troubles.length || status.maintenance ? "warn" : "good";
  const list = notes.length && el("ul", notes.map((note) => el("li", prose(note))));
  return el(`div.answer.${tone}`, el("strong", prose(status.summary)), list);
}

function card(name, member, status) {
  const self = name === status.node;
  const roles = [member.witness ? "witness" : "node", self && "reporting", !member.voter && "no vote"];
  const rows = [
    self ? ["Lease", status.lease_seconds > 0 ? dot("up", "held") : dot("down", "none")] : ["Heard", heard(member)],
    self && ["Majority", status.quorate ? dot("up", "heard") : dot("down", "not heard")],
    member.links.length && ["Links", member.links.map(link)],
    member.fence && ["Fence", fence(member.fence)],
    member.version && member.version !== status.version && ["Version", member.version],
  ].filter(Boolean);
  return el(
    "article.card",
    el("div.heading", el("h3", name), el("span.quiet", roles.filter(Boolean).join(" · ")), badge(member.state)),
    member.detail && el("p", prose(member.detail)),
    el("dl", rows.flatMap(([term, value]) => [el("dt", term), el("dd", value)])),
  );
}

const dot = (state, ...content) => el(`div.dot.${toneOf(state)}`, ...content);

function heard(member) {
  if (!member.reachable) return dot("down", "no");
  const trip = el("span.quiet", ` · ${member.rtt_seconds < 0.001 ? "under 1 ms" : duration(member.rtt_seconds)}`);
  return member.relayed ? dot("relayed", "only through another member", trip) : dot("up", "directly", trip);
}

function link({ address, state, silent_seconds: silent }) {
  const note = state !== "down" ? state : silent < 0 ? "never heard" : `silent for ${duration(Math.ceil(silent))}`;
  return dot(state, address, el("span.quiet", ` · ${note}`));
}

function fence({ ready, detail, recent, checks }) {
  const state = ready ? "ready" : "not ready";
  return [
    dot(state, state, detail && el("span.quiet", ` · ${detail}`)),
    ...checks
      .filter((check) => check.problem && !detail.includes(check.problem))
      .map((check) => dot("down", `${check.device}, from ${check.by}: ${check.problem}`)),
    recent && el("div.quiet", recent === 1 ? "fenced once recently" : `fenced ${recent} times recently`),
  ];
}
