// Keeps what was typed into any form, in this tab, until the hub says that it has acted on that form.
(() => {
  const member = document.querySelector("#sign-out .name")?.textContent;
  if (!member) return;
  const FORMS = "#main form[method=post][id]";
  // A query can fill in a page's own form, but a button's small form is the same under every filter.
  const queryOf = (form) => (form.closest("details.ask") ? "" : location.search);
  const keyOf = (form) => `draft ${member} ${location.pathname}${queryOf(form)} ${form.getAttribute("id")}`;
  const read = (key) => JSON.parse(sessionStorage.getItem(key));
  const fieldsOf = (form) =>
    form.querySelectorAll("textarea, select, [name=answers], [name=nonce], input:not([type=hidden], [type=file], [type=password])");
  const isTicked = (field) => field.type === "checkbox" || field.type === "radio";
  const nameOf = (field) => (isTicked(field) ? `${field.name} ${field.value}` : field.name);

  // The nonce is kept too, so that a form whose answer was lost acts once when it is sent again.
  function save(form) {
    const draft = {
      fields: Object.fromEntries([...fieldsOf(form)].map((field) => [nameOf(field), isTicked(field) ? field.checked : field.value])),
      kept: [...form.querySelectorAll("[name=kept]")].map((box) => box.value),
      files: [...(form.elements.files?.files ?? [])].map((file) => file.name),
      open: form.closest("details")?.open,
    };
    if (form.querySelector("[data-lost]")) draft.files = read(keyOf(form))?.files ?? [];
    try {
      sessionStorage.setItem(keyOf(form), JSON.stringify(draft));
    } catch {
      // Storage is full or turned off. The form works without it.
    }
  }

  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

  function addBox(form, properties, text) {
    const label = make("label", { className: "check" });
    label.append(make("input", { type: "checkbox", ...properties }), text);
    form.elements.files?.closest("label").after(label);
    return label;
  }

  function restore(form, { fields, kept, files, open }) {
    for (const value of kept) addBox(form, { name: "kept", value }, value.slice(value.indexOf(" ")));
    for (const field of fieldsOf(form)) {
      if (nameOf(field) in fields) field[isTicked(field) ? "checked" : "value"] = fields[nameOf(field)];
    }
    // No page can refill a file field.
    if (files.length) {
      const lost = addBox(form, { required: true }, `No longer attached: ${files.join(", ")}. Choose again, or tick to send without.`);
      lost.classList.add("warn-text");
      lost.dataset.lost = "";
    }
    if (open) form.closest("details").open = true;
    form.dataset.keep = "";
  }

  document.addEventListener("input", ({ target }) => {
    if (!target.form?.matches(FORMS)) return;
    if (target.type === "file") target.form.querySelector("[data-lost]")?.remove();
    save(target.form);
  });

  document.addEventListener("toggle", ({ target }) => {
    const form = target.querySelector(FORMS);
    if (form && read(keyOf(form))) save(form);
  }, true);

  document.addEventListener("submit", ({ target: form }) => {
    if (form.matches("#sign-out")) sessionStorage.clear();
    if (form.matches(FORMS)) sessionStorage.setItem("sent", JSON.stringify({ key: keyOf(form), nonce: form.elements.nonce.value }));
  });

  // A refused form comes back filled in, perhaps under another address, and is the draft from then on.
  const [sent, refused] = [read("sent"), document.querySelector(`${FORMS}[data-keep]`)];
  const isAnswer = /[?&]key=/.test(performance.getEntriesByType("navigation")[0]?.name) && !document.querySelector("[role=alert]");
  if (sent && (refused || isAnswer || sent.nonce === document.getElementById("notice")?.dataset.nonce)) {
    for (const key of [sent.key, "sent"]) sessionStorage.removeItem(key);
  }
  for (const form of document.querySelectorAll(FORMS)) {
    if (form === refused) save(form);
    else if (read(keyOf(form))?.fields) restore(form, read(keyOf(form)));
  }
})();
