for (const panel of document.querySelectorAll(".panel:has(input)")) {
  const slider = panel.querySelector("input");
  const frames = panel.querySelectorAll(".frame");
  const show = () => {
    const index = slider.valueAsNumber;
    frames.forEach((frame, other) => frame.classList.toggle("shown", other === index));
    for (const image of panel.querySelectorAll("image")) {
      image.setAttribute("y", -index * image.getAttribute("height") / frames.length);
    }
    panel.querySelector("output").textContent = frames[index].dataset.caption;
  };
  slider.addEventListener("input", show);
  // The wheel scrolls the page until a picture is chosen by a click.
  panel.querySelector(".picture").addEventListener("click", () => slider.focus({ preventScroll: true }));
  panel.addEventListener("wheel", event => {
    if (document.activeElement !== slider) return;
    event.preventDefault();
    slider.valueAsNumber += Math.sign(event.deltaY);
    show();
  }, { passive: false });
}

const collator = new Intl.Collator("en", { numeric: true });
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const keyed = [...body.rows].map(row => {
      const cell = row.cells[heading.cellIndex];
      return { row, text: cell.textContent.trim(), number: parseFloat(cell.dataset.number) };
    });
    // Empty cells go last in both directions.
    keyed.sort((a, b) => !a.text - !b.text || sign * (a.number - b.number || collator.compare(a.text, b.text)));
    for (const { row } of keyed) body.append(row);
  });
}
