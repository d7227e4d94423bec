// Keeps the page current, without disturbing whoever is using it.
(() => {
  // The hub renders every time, so it must know this zone. The first refresh corrects a first page.
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  document.cookie = `postbell_zone=${zone}; path=/; max-age=31536000; samesite=lax`;

  const page = document.getElementById("page");
  if (!page) return;
  // A refused form is shown under the address that it was posted to, which cannot be reloaded.
  if (page.dataset.here.split("?")[0] !== location.pathname) history.replaceState(null, "", page.dataset.here);
  if (!page.hasAttribute("hx-get")) return;

  const KEPT = "[data-keep], details[open], form:focus-within";
  const isKept = (node) => node instanceof Element && node.matches(KEPT);
  Object.assign(Idiomorph.defaults.callbacks, {
    beforeNodeMorphed: (node) => !isKept(node),
    beforeNodeRemoved: (node) => !(isKept(node) || node.querySelector?.(KEPT)),
  });

  // A filter that is wrong comes back as a page that says why.
  htmx.config.responseHandling = [{ code: "200|400|404", swap: true }, { code: "...", swap: false }];
  page.addEventListener("htmx:configRequest", (event) => (event.detail.path = location.pathname + location.search));
  page.addEventListener("htmx:beforeSwap", ({ detail }) => {
    if (detail.xhr.status === 401) say("Signed out. Reload to sign in.");
    const isOutdated = detail.pathInfo.finalRequestPath !== location.pathname + location.search;
    const isSelecting = getSelection().type === "Range" && !document.activeElement.form;
    if (isOutdated || isSelecting) detail.shouldSwap = false;
  });

  const say = (text) => (document.getElementById("connection").textContent = text);
  const refresh = () => htmx.trigger(page, "refresh");
  let stream, retry;

  // A browser has only six connections to a site, so a hidden tab gives its own up.
  function connect() {
    stream?.close();
    clearTimeout(retry);
    if (document.hidden) return;
    stream = new EventSource("/events");
    stream.onmessage = () => {
      say("");
      refresh();
    };
    stream.onerror = () => {
      if (stream.readyState !== EventSource.CLOSED) return say("Reconnecting…");
      refresh();
      retry = setTimeout(connect, 5000);
    };
  }

  document.addEventListener("visibilitychange", connect);
  addEventListener("pageshow", connect);
  addEventListener("pagehide", () => stream?.close());
  // Output is not audited, so no event announces it.
  setInterval(() => page.hasAttribute("data-polls") && !document.hidden && refresh(), 1500);
})();
