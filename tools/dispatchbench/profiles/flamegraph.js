// Makes the flamegraph interactive, by redrawing flamegraph.py's picture from the tree in #data.
// Frame names are untrusted, so they are added to the page only as textContent.
(() => {
  "use strict";
  const SVG = "http://www.w3.org/2000/svg";
  const HTML = "http://www.w3.org/1999/xhtml";
  const BASE = 0;
  const HEAD = 1;
  const STATUS_PX = 38;
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("data").textContent);
  const { style, unit, hasBase } = data;
  const noun = hasBase ? "change" : "cost";
  const graphs = byId("graphs");
  const header = byId("header");
  const picture = graphs.parentNode;

  const nodes = data.nodes.map(([, name, cut, self, inclusive]) => {
    const [fullName, label, brief] = data.names[name];
    return { name: fullName, label, brief, cut, self, inclusive, children: [], rects: [] };
  });
  data.nodes.slice(1).forEach(([parent], index) => {
    nodes[index + 1].parent = nodes[parent];
    nodes[parent].children.push(nodes[index + 1]);
  });
  const state = { zoom: nodes[0], measure: data.measure, matches: null };
  const nodeOf = new WeakMap();

  function add(parent, tag, attributes = {}, text = null, namespace = SVG) {
    const element = parent.appendChild(document.createElementNS(namespace, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    if (text !== null) element.textContent = text;
    return element;
  }

  function weight(value, signed = false) {
    const size = Math.abs(value);
    const rounded = size >= 100 ? Math.round(size) : Number(size.toPrecision(3));
    const digits = rounded.toLocaleString("en-US", { maximumFractionDigits: 20 });
    return (value < 0 ? "-" : signed && value ? "+" : "") + digits;
  }

  const change = (node) => node[state.measure][HEAD] - node[state.measure][BASE];
  const presence = ([base, head]) => (!base ? "[new] " : head ? "" : "[removed] ");
  const tag = (node) => (hasBase ? presence(node.inclusive) : "");
  const weightsLine = (what, [base, head]) =>
    hasBase
      ? `${what}: ${weight(base)} to ${weight(head)}, ${weight(head - base, true)} ${unit}`
      : `${what}: ${weight(head)} ${unit}`;
  const weightsLines = (node) => [weightsLine("self", node.self), weightsLine("inclusive", node.inclusive)];

  function truncated(text, width) {
    const letters = Array.from(text);
    const maxChars = Math.trunc(width / style.character);
    if (letters.length <= maxChars) return text;
    return maxChars > 3 ? `${letters.slice(0, maxChars - 2).join("")}..` : "";
  }

  function color(share) {
    const full = share > 0 ? style.more : style.less;
    const amount = Math.min(1, Math.abs(share));
    const mixed = style.same.map((gray, i) => Math.round(gray + (full[i] - gray) * amount));
    return `#${mixed.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
  }

  // Lays out one side's boxes. The zoomed frame's callers go below it, at full width.
  function layOut(side) {
    const available = style.width - 2 * style.margin;
    const scale = available / Math.max(...state.zoom.inclusive);
    const callers = [];
    for (let node = state.zoom.parent; node; node = node.parent) callers.push(node);
    const boxes = callers
      .reverse()
      .filter((node) => node.inclusive[side])
      .map((node, depth) => ({ node, x: style.margin, width: available, depth, caller: true }));
    const pending = [{ node: state.zoom, x: style.margin, depth: callers.length }];
    let thin = false;
    while (pending.length) {
      const box = pending.pop();
      box.width = box.node.inclusive[side] * scale;
      thin ||= box.width > 0 && (box.width < style.thinnest || box.node.cut > 0);
      if (box.width < style.thinnest) continue;
      boxes.push(box);
      let x = box.x;
      for (const node of box.node.children) {
        pending.push({ node, x, depth: box.depth + 1 });
        x += node.inclusive[side] * scale;
      }
    }
    return { boxes, thin };
  }

  function drawBox({ node, x, width, caller }, y, largest) {
    const group = add(graphs, "g", { cursor: "pointer" });
    nodeOf.set(group, node);
    if (caller || (state.matches && !state.matches(node))) group.setAttribute("opacity", 0.3);
    add(group, "title", {}, [tag(node) + node.name, ...weightsLines(node)].join("\n"));
    const fill = color(largest && !caller ? change(node) / largest : 0);
    const drawn = Math.max(width - 1, width / 2);
    const rect = add(group, "rect", { x, y, width: drawn, height: style.row - 1, fill });
    node.rects.push(rect);
    if (state.matches?.(node)) rect.setAttribute("stroke", "#000");
    else if (tag(node) && drawn > 3) {
      rect.setAttribute("stroke", "#333");
      rect.setAttribute("stroke-width", 0.7);
      rect.setAttribute("stroke-dasharray", "3 2");
    }
    const number = change(node) ? ` ${weight(change(node), hasBase)}` : "";
    const available = width - 8 - number.length * style.character;
    const full = tag(node) + node.label;
    const name = truncated(full, available) === full ? full : tag(node) + node.brief;
    const short = truncated(name, available);
    const label = short.length >= Math.min(name.length, 12) ? short + number : truncated(name, width - 8);
    if (label) add(group, "text", { x: x + 4, y: y + 13 }, label);
  }

  function draw() {
    const sides = (hasBase ? [HEAD, BASE] : [HEAD]).map((side) => ({ side, ...layOut(side) }));
    const most = (boxes, value) => boxes.reduce((top, box) => Math.max(top, value(box)), 0);
    const all = sides.flatMap(({ boxes }) => boxes);
    const largest = most(all, (box) => (box.caller ? 0 : Math.abs(change(box.node))));
    graphs.replaceChildren();
    for (const node of nodes) node.rects = [];
    let y = style.header + STATUS_PX;
    for (const { side, boxes, thin } of sides) {
      let caption = `${data.sides[side]}, ${weight(state.zoom.inclusive[side])} ${unit}`;
      if (state.zoom.parent) caption += " in the zoomed frame";
      if (thin) caption += " (some frames are too thin to draw)";
      add(graphs, "text", { x: style.margin, y: y + 14, "font-weight": "bold" }, caption);
      y += 22 + style.row * (most(boxes, (box) => box.depth) + 1);
      for (const box of boxes) drawBox(box, y - style.row * (box.depth + 1), largest);
      y += 12;
    }
    const list = byId("largest");
    list.setAttribute("y", y);
    y += list.firstElementChild ? list.getBBox().height + 14 : 0;
    picture.setAttribute("height", y);
    picture.setAttribute("viewBox", `0 0 ${style.width} ${y}`);
    byId("measure").textContent = `${state.measure} ${noun}, ${unit}`;
    byId("less").textContent = hasBase ? `${weight(-largest, true)} less` : "0";
    byId("more").textContent = hasBase ? `${weight(largest, true)} more` : weight(largest);
    toggle.textContent = `Show ${state.measure === "self" ? "inclusive" : "self"} ${noun}`;
    reset.disabled = !state.zoom.parent;
    showIdleStatus();
  }

  function setStatus(first, second) {
    lines[0].textContent = truncated(first, style.width - 2 * style.margin);
    lines[1].textContent = second;
  }

  // Fills the status lines while no frame is under the pointer.
  function showIdleStatus() {
    if (!state.matches) return setStatus("Hover over a frame for its numbers, or click to zoom.", "");
    const self = [0, 0];
    const inclusive = [0, 0];
    // A match nested in another match is already part of the outer one's inclusive weight.
    const pending = [[state.zoom, false]];
    let cut = false;
    while (pending.length) {
      const [node, inside] = pending.pop();
      const found = state.matches(node);
      cut ||= node.cut > 0;
      for (const side of found ? [BASE, HEAD] : []) {
        self[side] += node.self[side];
        if (!inside) inclusive[side] += node.inclusive[side];
      }
      for (const child of node.children) pending.push([child, inside || found]);
    }
    const among = cut ? ", among the frames included in this picture" : "";
    if (!inclusive[BASE] && !inclusive[HEAD]) return setStatus(`Nothing matches${among}.`, "");
    return setStatus(`Matches${among}:`, weightsLines({ self, inclusive }).join("; "));
  }

  // Matches the text literally, because names are full of brackets, or as a regular expression.
  function matcher(text) {
    let pattern = null;
    try {
      pattern = new RegExp(text, "i");
    } catch {} // An invalid pattern is still matched literally.
    const lower = text.toLowerCase();
    return ({ name, parent }) =>
      Boolean(parent) && (name.toLowerCase().includes(lower) || Boolean(pattern?.test(name)));
  }

  function update(changes) {
    Object.assign(state, changes);
    draw();
  }

  // Highlights the frame on both sides.
  function hover(event, entering) {
    const node = nodeOf.get(event.target.closest("g"));
    if (!node) return;
    for (const rect of node.rects) rect.style.cssText = entering ? "stroke:#000;stroke-width:2" : "";
    if (entering) setStatus(tag(node) + node.label, weightsLines(node).join("; "));
    else showIdleStatus();
  }

  header.firstElementChild.setAttribute("height", style.header + STATUS_PX);
  const lines = [12, 28].map((y, number) =>
    add(header, "text", { id: `status-${number}`, x: style.margin, y: style.header + y }),
  );
  const bounds = { x: style.margin, y: 46, width: 430, height: 28 };
  const bar = add(add(header, "foreignObject", bounds), "div", {}, null, HTML);
  bar.style.cssText = "display:flex;gap:8px;padding:2px;white-space:nowrap";
  const hint = { id: "search", placeholder: "Search", "aria-label": "Search" };
  const search = add(bar, "input", hint, null, HTML);
  search.style.cssText = "flex:1;min-width:0";
  const toggle = add(bar, "button", { id: "toggle" }, null, HTML);
  const reset = add(bar, "button", { id: "reset" }, "Reset zoom", HTML);

  search.addEventListener("input", () =>
    update({ matches: search.value ? matcher(search.value) : null }),
  );
  toggle.addEventListener("click", () =>
    update({ measure: state.measure === "self" ? "inclusive" : "self" }),
  );
  reset.addEventListener("click", () => update({ zoom: nodes[0] }));
  graphs.addEventListener("mouseover", (event) => hover(event, true));
  graphs.addEventListener("mouseout", (event) => hover(event, false));
  graphs.addEventListener("click", (event) => {
    const zoom = nodeOf.get(event.target.closest("g"));
    if (zoom) update({ zoom });
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    search.value = "";
    update({ zoom: nodes[0], matches: null });
  });
  // The controls stay in view above a tall picture.
  window.addEventListener("scroll", () =>
    header.setAttribute("y", Math.max(0, -picture.getBoundingClientRect().top)),
  );
  draw();
})();
