// An error must not replace what goes on asking, or the page would never recover.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if ("keepsPolling" in detail.target.dataset && detail.xhr.status !== 200) detail.shouldSwap = false;
});

document.addEventListener("htmx:sendError", ({ detail }) => {
  if (!("keepsPolling" in detail.target.dataset)) {
    detail.target.textContent = "The service does not answer, or the file has changed. Try again.";
  }
});

// The clipboard's own interface needs HTTPS, which a plant's network often lacks.
document.addEventListener("click", ({ target }) => {
  if (!target.dataset.copies) return;
  getSelection().selectAllChildren(document.getElementById(target.dataset.copies));
  target.textContent = document.execCommand("copy") ? "Copied" : "Now press Ctrl+C";
});
