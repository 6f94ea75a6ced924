// Only an invitation link needs this. Every form works without it.

function takeToken() {
  const token = document.getElementById("token");
  if (!token || !/^#[0-9a-f]+$/.test(location.hash)) return;
  token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  document.getElementById("from-link").hidden = false;
  token.focus();
}
takeToken();
addEventListener("hashchange", takeToken);

const file = document.getElementById("file");
file?.addEventListener("change", () => {
  const large = file.files[0]?.size > Number(file.dataset.most);
  file.setCustomValidity(large ? "The file is too large. Zip it, or write fewer decimals." : "");
});
const waiting = document.querySelector("[data-waiting]");
file?.form.addEventListener("submit", () => { waiting.textContent = waiting.dataset.waiting; });
addEventListener("pageshow", () => { if (waiting) waiting.textContent = ""; });

// Where one submission counts, selecting another clears the first.
const boxes = document.querySelectorAll("[data-places='1']");
for (const box of boxes) {
  box.addEventListener("change", () => boxes.forEach((other) => { other.checked &&= other === box; }));
}

for (const link of document.querySelectorAll(".link")) {
  link.addEventListener("focus", () => link.select());
}
