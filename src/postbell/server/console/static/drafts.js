// Keeps what was typed into a `data-draft` form, in this tab, until the hub has received it.
(() => {
  const member = document.querySelector("#sign-out .name")?.textContent;
  const keyOf = (form) => `draft ${member} ${location.pathname}${location.search} ${form.id}`;
  const fieldsOf = (form) =>
    form.querySelectorAll("textarea, select, input:not([type=hidden], [type=file], [type=checkbox], [type=radio])");

  document.addEventListener("input", ({ target: { form } }) => {
    if (!form?.matches("[data-draft]")) return;
    const draft = Object.fromEntries([...fieldsOf(form)].map((field) => [field.name, field.value]));
    try {
      sessionStorage.setItem(keyOf(form), JSON.stringify(draft));
    } catch {
      // Storage is full or turned off. The form works without it.
    }
  });

  document.addEventListener("submit", ({ target }) => {
    if (target.id === "sign-out") sessionStorage.clear();
    if (target.matches("[data-draft]")) sessionStorage.setItem("sending", keyOf(target));
  });

  // The hub has a form once it answers with a signed-in page: it either acted, or shows the text again.
  const cameBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (member && !cameBack) sessionStorage.removeItem(sessionStorage.getItem("sending"));
  sessionStorage.removeItem("sending");

  for (const form of document.querySelectorAll("form[data-draft]:not([data-keep])")) {
    const draft = JSON.parse(sessionStorage.getItem(keyOf(form)));
    if (!draft) continue;
    for (const field of fieldsOf(form)) field.value = draft[field.name] ?? field.value;
    form.dataset.keep = "";
  }
})();
