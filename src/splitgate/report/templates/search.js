const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");

for (const box of document.querySelectorAll("input[data-list]")) {
  const items = [...document.getElementById(box.dataset.list).children];
  const texts = items.map((item) => {
    const labels = [...item.querySelectorAll(".unseen")].map((span) => span.dataset.label);
    return folded([item.textContent, ...labels].join(" "));
  });
  const tally = box.parentElement.querySelector("output");
  const filter = () => {
    const words = folded(box.value).split(" ");
    items.forEach((item, i) => (item.hidden = !words.every((word) => texts[i].includes(word))));
    const shown = items.filter((item) => !item.hidden).length;
    tally.value = `${shown} of ${items.length}${tally.dataset.beyond}`;
  };
  box.addEventListener("input", filter);
  box.parentElement.hidden = false;
  filter();
}
