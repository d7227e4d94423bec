// Keeps the page current, without disturbing whoever is using it.
(() => {
  // The hub renders every time, so it must know this zone. The first refresh corrects a first page.
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  document.cookie = `postbell_zone=${zone}; path=/; max-age=31536000; samesite=lax`;

  const page = document.getElementById("page");
  if (!page) return;
  const isLive = page.hasAttribute("hx-get");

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
    // That leads to the sign-in page, and from there back here, where any draft is waiting.
    if (detail.xhr.status === 401) return location.reload();
    isAway = detail.xhr.status >= 500;
    if (detail.pathInfo.finalRequestPath !== location.pathname + location.search) detail.shouldSwap = false;
    const isAsked = location.search !== shownFor;
    hindrance = detail.shouldSwap && !isAsked ? steady.hindrance(detail.xhr.responseText) : null;
    if (hindrance) detail.shouldSwap = false;
    if (detail.shouldSwap) [places, shownFor] = [steady.places(), location.search];
    tell();
  });
  page.addEventListener("htmx:afterSwap", () => steady.settle(places));
  for (const type of ["htmx:timeout", "htmx:sendError"]) page.addEventListener(type, lose);

  // A page that stays as it is must still go when its sign-in ends.
  async function checkSignIn() {
    const answer = await fetch(keyed("/events"), { headers: { Accept: "text/event-stream" } });
    answer.body.cancel();
    if (answer.status === 401) return location.reload();
    isAway = answer.status >= 500;
    tell();
  }

  const refresh = () => (isLive ? htmx.trigger(page, "refresh") : checkSignIn().catch(lose));
  let stream, retry, hindrance, places, isAway;
  let shownFor = location.search;

  function tell() {
    const text = isAway ? "The hub is not answering. Reconnecting…" : (hindrance?.why ?? "");
    const sign = document.getElementById("connection");
    if (sign.textContent !== text) sign.textContent = text;
  }

  function lose() {
    isAway = true;
    tell();
  }

  setInterval(() => {
    if (!hindrance || hindrance.lasts()) return;
    hindrance = null;
    refresh();
  }, 200);

  // A frozen hub keeps its connections open, so only asking for something shows it.
  setInterval(() => {
    if (document.hidden) return;
    const asking = fetch(document.querySelector("link[rel=icon]").href, { cache: "no-store", signal: AbortSignal.timeout(3000) });
    asking.then(() => isAway && refresh(), lose);
  }, 4000);

  // A browser has only six connections to a site, so a hidden tab gives its own up.
  function connect() {
    stream?.close();
    clearTimeout(retry);
    if (document.hidden) return;
    stream = new EventSource(keyed("/events"));
    stream.onmessage = () => (isLive || isAway) && refresh();
    stream.onerror = () => {
      if (stream.readyState !== EventSource.CLOSED) return lose();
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
