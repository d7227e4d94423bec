// Conveniences for forms.
(() => {
  const MIB = 1024 * 1024;
  let pause;

  function applyFilters(form) {
    const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
    history.replaceState(null, "", location.pathname + (query && `?${query}`));
    htmx.trigger("#page", "refresh");
  }

  // The hub would refuse these too, but only after the whole upload.
  function checkSizes(input) {
    const files = [...input.files];
    const large = files.find((file) => file.size > 25 * MIB);
    const total = files.reduce((sum, file) => sum + file.size, 0);
    input.setCustomValidity(
      large ? `${large.name} is over 25 MiB. Send its path or a link instead.`
      : total > 95 * MIB ? "These files are too large for one message. Send some in a reply."
      : "",
    );
    input.reportValidity();
  }

  function toggleRecipient(input, name) {
    const names = new Set(input.value.split(/[\s,;]+/).filter(Boolean));
    if (!names.delete(name)) names.add(name);
    input.value = [...names].join(", ");
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function closeAsks(except) {
    for (const ask of document.querySelectorAll("details.ask[open]")) ask.open = ask.contains(except);
  }

  // A reply answers what was being asked when its first character was typed, whatever a refresh shows after that.
  document.addEventListener("beforeinput", ({ target, inputType }) => {
    const answers = target.form?.elements.answers;
    if (answers && !target.value && inputType.startsWith("insert")) {
      answers.value = target.closest("[data-questions]").dataset.questions;
    }
  });

  document.addEventListener("input", ({ target }) => {
    if (!target.form) return;
    target.form.dataset.keep = "";
    if (target.type === "file") checkSizes(target);
    if (target.form.hasAttribute("data-filters")) {
      clearTimeout(pause);
      pause = setTimeout(applyFilters, target.type === "search" ? 250 : 0, target.form);
    }
  });

  document.addEventListener("submit", (event) => {
    if (!event.target.hasAttribute("data-filters")) return;
    event.preventDefault();
    applyFilters(event.target);
  });

  document.addEventListener("click", ({ target }) => {
    closeAsks(target.matches("[data-close]") ? null : target);
    // The links were written before the last keys were typed.
    const [link, search] = [target.closest(".tabs a, .pills a"), document.querySelector("[data-filters] [type=search]")];
    if (link && search) {
      const query = new URLSearchParams(link.search);
      search.value ? query.set(search.name, search.value) : query.delete(search.name);
      link.search = query;
    }
    if (target.matches("[data-dismiss]")) {
      const places = steady.places();
      target.closest(".banner").remove();
      steady.settle(places);
    }
    if (target.dataset.recipient) toggleRecipient(target.form.elements.to, target.dataset.recipient);
  });

  // `toggle` does not bubble, hence the capture.
  document.addEventListener("toggle", ({ target }) => {
    if (target.open) target.querySelector("input:not([type=hidden]), textarea")?.focus();
  }, true);

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    // Never where there is a choice: a reason for refusing must not be sent as an approval.
    const isPlain = target.form && !target.form.querySelector("[formaction]");
    if (key === "Enter" && (event.ctrlKey || event.metaKey) && isPlain) target.form.requestSubmit();
    if (key === "Escape") {
      target.closest("details.ask[open]")?.querySelector("summary").focus();
      closeAsks(null);
    }
    const search = document.querySelector("input[type=search]");
    if (key === "/" && search && !target.matches("input, textarea, select")) {
      event.preventDefault();
      search.focus();
    }
  });
})();
