// "Read next", for an article's page:
//   <script src="https://SERVER/snippet.js" data-item="ARTICLE_ID" async></script>
// The reading history stays in this browser. The list has no style of its own.
(() => {
  const script = document.currentScript;
  const { item, k = "5", heading = "Read next", remember = "true" } = script.dataset;
  const STORED = "broadsheet", HISTORY = 50, HISTORY_CHARACTERS = 15000;

  const post = (path, body) =>
    fetch(new URL(`v1/public/${path}`, script.src), {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      credentials: "omit",
      keepalive: path === "click", // the page is about to be left
    });

  function reader() {
    const here = item ?? document.querySelector("link[rel=canonical]")?.href ?? location.href;
    if (remember === "false") return { history: [here] };
    try {
      const saved = JSON.parse(localStorage.getItem(STORED)) ?? {};
      const random = crypto.getRandomValues(new Uint8Array(16));
      const visitor = saved.visitor ?? Array.from(random, (n) => n.toString(16).padStart(2, "0")).join("");
      const history = [...(saved.history ?? []).filter((id) => id !== here), here.slice(0, 4096)];
      while (history.length > HISTORY || history.join("").length > HISTORY_CHARACTERS) history.shift();
      localStorage.setItem(STORED, JSON.stringify({ visitor, history }));
      return { visitor, history };
    } catch {
      return { history: [here] }; // storage is switched off
    }
  }

  function make(tag, properties, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
  }

  function webAddress(url) {
    try {
      const address = url && new URL(url, location.href);
      return address && /^https?:$/.test(address.protocol) ? address.href : null;
    } catch {
      return null;
    }
  }

  async function show() {
    const { visitor, history } = reader();
    const response = await post("recommend", { visitor, history, k: Number(k) });
    const { items, impression, notes, detail } = await response.json();
    if (!items?.length) throw new Error(detail ?? notes.join(" "));
    const rows = items.map(({ item, title, url, token }) => {
      const href = webAddress(url);
      const link = make(href ? "a" : "span", href ? { href } : {}, title ?? item);
      const report = (event) => {
        if (event.button < 2) post("click", { item, impression, token, visitor }).catch(() => {});
      };
      if (href) link.onclick = link.onauxclick = report;
      return make("li", { dir: "auto" }, link);
    });
    script.after(make("aside", { className: "broadsheet" }, make("h2", {}, heading), make("ol", {}, ...rows)));
  }

  show().catch((error) => console.warn(`Broadsheet: ${error.message}`));
})();
