// Lists that are refreshed while the operator uses them.

// showList makes list show items. A row lasts as long as its item's id does, so
// that a refresh takes away neither the focus nor a click. A list that holds
// still gets new figures, but no row comes, goes or moves.
function showList(list, template, items, idOf, fill, still = false) {
  const rows = new Map([...list.children].map((row) => [row.dataset.id, row]));
  const wanted = items.map((item) => {
    const id = JSON.stringify(idOf(item));
    const row = rows.get(id) ?? template.content.firstElementChild.cloneNode(true);
    rows.delete(id);
    row.dataset.id = id;
    fill(row, item);
    return row;
  });
  if (still) return;
  const focused = list.contains(document.activeElement) && document.activeElement;
  rows.forEach((row) => row.remove());
  wanted.forEach((row, i) => list.children[i] === row || list.insertBefore(row, list.children[i] ?? null));
  if (focused && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

const touchHold = 5000; // milliseconds

// stillness returns a function that says whether the section's list must hold still: under
// the mouse, under the keyboard's focus, and for a while after a touch. The section says so.
function stillness(section) {
  const list = $("ul", section);
  let [pointed, touched] = [false, -Infinity];
  const check = () => {
    const used = pointed || performance.now() - touched < touchHold || Boolean($(":focus-visible", list));
    return section.classList.toggle("still", used && list.children.length > 0);
  };
  const follow = (event) => {
    if (event.pointerType === "touch") touched = performance.now();
    else pointed = event.type === "pointerenter";
    check();
  };
  list.addEventListener("pointerenter", follow);
  list.addEventListener("pointerleave", follow);
  list.addEventListener("focusin", check);
  list.addEventListener("focusout", check);
  return check;
}

