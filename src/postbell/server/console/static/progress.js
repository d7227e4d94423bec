// Follows a long check, and shows the page that it ends with.
(() => {
  const bar = document.querySelector("progress[data-follow]");
  if (!bar) return;
  const stream = new EventSource(keyed(bar.dataset.follow));
  const say = (text) => (bar.nextElementSibling.textContent = text);

  stream.onmessage = ({ data }) => say(`${Math.floor(100 * (bar.value = Number(data)))}%`);
  stream.onerror = () => {
    stream.close();
    say("The check was interrupted. Reload to start it again.");
  };
  stream.addEventListener("finished", ({ data }) => {
    stream.close();
    const finished = new DOMParser().parseFromString(JSON.parse(data), "text/html");
    document.getElementById("main").replaceWith(finished.getElementById("main"));
  });
})();
