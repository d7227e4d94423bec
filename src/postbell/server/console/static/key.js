// Keeps the half of a sign-in that no other port may see, and sends it with each request. guard.py says why.
(() => {
  const NAME = "postbell key";
  const { shell, key, next } = document.currentScript.dataset;
  const stored = () => localStorage.getItem(NAME) ?? "none";

  function keyed(address) {
    const url = new URL(address, location.href);
    if (url.origin === location.origin) url.searchParams.set("key", stored());
    return url.href;
  }

  // Not a keyed link: browsers record where a download came from beside the file.
  async function download(address) {
    const answer = await fetch(address, { headers: { "Postbell-Key": stored() } });
    const name = answer.headers.get("Content-Disposition")?.match(/filename(?:\*=UTF-8''|=")([^"]+)/)?.[1];
    if (!name) return location.assign(address);
    const link = document.createElement("a");
    link.download = decodeURIComponent(name);
    link.href = URL.createObjectURL(await answer.blob());
    link.click();
    setTimeout(URL.revokeObjectURL, 60_000, link.href);
  }

  // Synchronous, so that the page is parsed as this navigation's own: Back, anchors and autofocus work as ever.
  function load() {
    const request = new XMLHttpRequest();
    request.open("GET", location.href, false);
    request.setRequestHeader("Postbell-Key", stored());
    try {
      request.send();
    } catch {
      return document.write("<p>The hub did not answer. Reload to try again.");
    }
    if (request.getResponseHeader("Content-Disposition")) {
      document.write("<p>The file is being downloaded.");
      return download(location.href);
    }
    if (!request.getResponseHeader("Content-Type")?.startsWith("text/html")) {
      return document.write("<p>The hub could not show this page. Its log says why.");
    }
    history.replaceState(history.state, "", request.responseURL + location.hash);
    document.write(request.responseText);
  }

  if (key) {
    localStorage.setItem(NAME, key);
    return location.replace(next);
  }
  if (shell) return load();

  window.keyed = keyed;
  document.addEventListener("htmx:configRequest", ({ detail }) => (detail.headers["Postbell-Key"] = stored()));

  document.addEventListener("submit", ({ target: form, submitter }) => {
    if (form.getAttribute("method") !== "post") return;
    const [element, name] = submitter?.hasAttribute("formaction") ? [submitter, "formaction"] : [form, "action"];
    element.setAttribute(name, keyed(element.getAttribute(name) ?? ""));
  });

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[download]");
    if (!link) return;
    event.preventDefault();
    download(link.href).catch(() => location.assign(link.href));
  });

  // A refused form is shown under the address that it was posted to, which holds the key and cannot be reloaded.
  if (new URLSearchParams(location.search).has("key")) {
    history.replaceState(null, "", document.getElementById("page")?.dataset.here ?? "/login");
  }
})();
