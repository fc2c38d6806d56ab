import { byId, element, quiet } from "./dom.js";
import { intervals, lines } from "./plots.js";

const HISTORY_SHOWN = 12, ARTICLES_SHOWN = 10;
// A stored reader, or else a history that was clicked together here.
const state = { user: null, history: [], maxAge: null };
const latest = {};
let topicsOf = null;

async function call(method, path, body) {
  const key = sessionStorage.getItem("key");
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(`v1/${path}`, { method, headers, body: body && JSON.stringify(body) });
  if (response.status === 401) {
    byId("unlock").hidden = false;
    document.querySelector("main").hidden = true;
    sessionStorage.removeItem("key");
    throw new Error(key ? "That is not this server's key." : "");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

/** Resolves to null if a later call of the same name has overtaken this one. */
async function newest(name, ...request) {
  const mine = (latest[name] = call(...request));
  const answer = await mine;
  return latest[name] === mine ? answer : null;
}

function say(id, message) {
  Object.assign(byId(id), { textContent: message, hidden: !message });
}

const handler = (action) => (event) => {
  if (event?.type === "submit") event.preventDefault();
  say("error", "");
  return action().catch((error) => say("error", error.message));
};
const button = (text, action) => element("button", { type: "button", onclick: handler(action) }, text);

function entry({ item, title, url }, details, ...buttons) {
  const text = title ?? item;
  const link = /^https?:\/\//i.test(url ?? "") && { href: url, target: "_blank", rel: "noreferrer" };
  const heading = element(link ? "a" : "span", { className: "title", dir: "auto", ...link }, text);
  const under = details.filter(Boolean).join(" · ");
  return element("li", {}, element("div", {}, heading, under && quiet(under)), ...buttons);
}

function setHistory(history) {
  Object.assign(state, { user: null, history });
  byId("reader").value = "";
  return showFeed();
}

const readButton = (article) =>
  button("Read", () => setHistory([...state.history.filter(({ item }) => item !== article.item), article]));

async function showFeed() {
  const { user, history } = state;
  const count = `${history.length} read${history.length > 1 ? ", newest first" : ""}`;
  byId("whose").textContent = history.length || user
    ? `${user ?? "Your own history"}: ${count}.`
    : "Pick a reader, or press Read on a few articles.";
  const without = (article) => button("×", () => setHistory(history.filter((one) => one !== article)));
  const read = history.slice(-HISTORY_SHOWN).reverse();
  byId("history").replaceChildren(...read.map((one) => entry(one, [], without(one))));

  const who = user ? { user } : { history: history.slice(-1000).map(({ item }) => item) };
  const feed = await newest("feed", "POST", "recommend", { ...who, k: 8, log: false, max_age: state.maxAge });
  if (!feed) return;
  say("notes", feed.notes.join(" "));
  byId("any-age").hidden = feed.items.length > 0 || state.maxAge !== null;
  byId("feed").replaceChildren(
    ...feed.items.map((one) => entry(one, [one.score.toFixed(2), one.category, one.reason], readButton(one))),
  );
}

async function pickReader() {
  const user = byId("reader").value.trim();
  if (!user) return setHistory([]);
  const { history, titles } = await call("GET", `users/${encodeURIComponent(user)}`);
  Object.assign(state, { user, history: history.map((item, at) => ({ item, title: titles[at] })) });
  await showFeed();
}

async function suggestReaders() {
  const found = await newest("readers", "GET", `users?${new URLSearchParams({ q: byId("reader").value })}`);
  if (found) byId("readers").replaceChildren(...found.users.map((value) => element("option", { value })));
}

async function search() {
  const query = { q: byId("words").value, hidden: byId("only-hidden").checked, limit: ARTICLES_SHOWN };
  const found = await newest("search", "GET", `items?${new URLSearchParams(query)}`);
  if (!found) return;
  const rows = found.items.map((one) => {
    const toggle = button(one.hidden ? "Unhide" : "Hide", async () => {
      await call("PATCH", `items/${encodeURIComponent(one.item)}`, { hidden: !one.hidden });
      await Promise.all([search(), showFeed()]);
    });
    const details = [one.item, one.category, one.published?.slice(0, 10), one.hidden && "hidden"];
    return entry(one, details, readButton(one), toggle);
  });
  byId("articles").replaceChildren(...(rows.length ? rows : [element("li", {}, quiet("No article matches."))]));
}

async function showTopics() {
  const { topics } = await call("GET", "topics");
  const row = ({ share, words }) =>
    element("li", {}, element("meter", { max: topics[0].share, value: share }), words.slice(0, 6).join(" ") || "(empty)");
  const none = element("li", {}, quiet("This model has no topics."));
  byId("topics").replaceChildren(...(topics.length ? topics.map(row) : [none]));
}

async function showStatus() {
  const status = await call("GET", "status");
  const { models, traffic } = status;
  const size = (name) => `${status[name].toLocaleString("en")} ${name}`;
  const serving = models.b ? `${models.a.model} against ${models.b.model}` : models.a.model;
  byId("summary").textContent = `${serving} · ${size("articles")} · ${size("readers")}`;
  say("problems", Object.entries(status.problems).map(([task, why]) => `Failed ${task}: ${why}`).join(" "));

  // The step under way is incomplete, and would look like a fall.
  const steps = traffic.length > 2 ? traffic.slice(0, -1) : traffic;
  const plot = (id, series) => byId(id).replaceChildren(...lines(steps.map(({ time }) => time), series));
  const perMinute = (name) => steps.map((step) => (60 * step[name]) / status.step_seconds);
  plot("traffic", { feeds: perMinute("feeds"), clicks: perMinute("clicks") });
  plot("click-rate", { "click rate": steps.map((s) => (s.feeds ? (100 * s.clicks) / s.feeds : null)) });
  plot("latency", { median: steps.map((s) => s.median_ms), p99: steps.map((s) => s.p99_ms) });
  const test = status.tested ? intervals(await call("GET", "experiment")) : [quiet("No test has been started.")];
  byId("experiment").replaceChildren(...test);
  if (topicsOf !== models.a.fingerprint) {
    topicsOf = models.a.fingerprint;
    await showTopics();
  }
}

async function open() {
  await call("GET", "model");
  byId("unlock").hidden = true;
  document.querySelector("main").hidden = false;
  await Promise.all([showStatus(), showFeed(), search(), suggestReaders()]);
}

async function refresh() {
  if (!document.hidden && !document.querySelector("main").hidden) {
    await showStatus().catch((error) => say("problems", error.message));
  }
  setTimeout(refresh, 10_000);
}

byId("unlock").onsubmit = handler(() => {
  sessionStorage.setItem("key", byId("key").value.trim());
  byId("key").value = "";
  return open();
});
byId("pick").onsubmit = handler(pickReader);
byId("reader").oninput = handler(suggestReaders);
byId("clear").onclick = handler(() => setHistory([]));
byId("search").onsubmit = byId("search").oninput = handler(search);
byId("any-age").onclick = handler(() => {
  state.maxAge = "none";
  return showFeed();
});
handler(open)();
setTimeout(refresh, 10_000);
