// Makes the flamegraph interactive. It draws what flamegraph.py does, from the tree in #data.
// A frame's name only ever enters the page as textContent.
(() => {
  "use strict";
  const SVG = "http://www.w3.org/2000/svg";
  const HTML = "http://www.w3.org/1999/xhtml";
  const BASE = 0;
  const HEAD = 1;
  const STATUS_PX = 38;
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("data").textContent);
  const { style, unit } = data;
  const graphs = byId("graphs");
  const header = byId("header");
  const picture = graphs.parentNode;

  const nodes = data.nodes.map(([, name, cut, self, inclusive]) => {
    const [whole, label, brief] = data.names[name];
    return { name: whole, label, brief, cut, self, inclusive, children: [], rects: [] };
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
  const tag = ({ inclusive }) => (!inclusive[BASE] ? "[new] " : inclusive[HEAD] ? "" : "[removed] ");
  const fact = (what, [base, head]) =>
    `${what}: ${weight(base)} to ${weight(head)}, ${weight(head - base, true)} ${unit}`;
  const facts = (node) => [fact("self", node.self), fact("inclusive", node.inclusive)];

  function fitted(text, width) {
    const letters = Array.from(text);
    const room = Math.trunc(width / style.character);
    if (letters.length <= room) return text;
    return room > 3 ? `${letters.slice(0, room - 2).join("")}..` : "";
  }

  function colour(share) {
    const full = share > 0 ? style.more : style.less;
    const amount = Math.min(1, Math.abs(share));
    const mixed = style.same.map((grey, i) => Math.round(grey + (full[i] - grey) * amount));
    return `#${mixed.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
  }

  // One side's boxes. The zoomed frame's callers lie under it, as wide as the picture.
  function layOut(side) {
    const room = style.width - 2 * style.margin;
    const scale = room / Math.max(...state.zoom.inclusive);
    const callers = [];
    for (let node = state.zoom.parent; node; node = node.parent) callers.push(node);
    const boxes = callers
      .reverse()
      .filter((node) => node.inclusive[side])
      .map((node, depth) => ({ node, x: style.margin, width: room, depth, caller: true }));
    const waiting = [{ node: state.zoom, x: style.margin, depth: callers.length }];
    let thin = false;
    while (waiting.length) {
      const box = waiting.pop();
      box.width = box.node.inclusive[side] * scale;
      thin ||= box.width > 0 && (box.width < style.thinnest || box.node.cut > 0);
      if (box.width < style.thinnest) continue;
      boxes.push(box);
      let x = box.x;
      for (const node of box.node.children) {
        waiting.push({ node, x, depth: box.depth + 1 });
        x += node.inclusive[side] * scale;
      }
    }
    return { boxes, thin };
  }

  function drawBox({ node, x, width, caller }, y, largest) {
    const group = add(graphs, "g", { cursor: "pointer" });
    nodeOf.set(group, node);
    if (caller || (state.matches && !state.matches(node))) group.setAttribute("opacity", 0.3);
    add(group, "title", {}, [tag(node) + node.name, ...facts(node)].join("\n"));
    const fill = colour(largest && !caller ? change(node) / largest : 0);
    const drawn = Math.max(width - 1, width / 2);
    const rect = add(group, "rect", { x, y, width: drawn, height: style.row - 1, fill });
    node.rects.push(rect);
    if (state.matches?.(node)) rect.setAttribute("stroke", "#000");
    else if (tag(node) && drawn > 3) {
      rect.setAttribute("stroke", "#333");
      rect.setAttribute("stroke-width", 0.7);
      rect.setAttribute("stroke-dasharray", "3 2");
    }
    const figure = change(node) ? ` ${weight(change(node), true)}` : "";
    const room = width - 8 - figure.length * style.character;
    const full = tag(node) + node.label;
    const name = fitted(full, room) === full ? full : tag(node) + node.brief;
    const short = fitted(name, room);
    const label = short.length >= Math.min(name.length, 12) ? short + figure : fitted(name, width - 8);
    if (label) add(group, "text", { x: x + 4, y: y + 13 }, label);
  }

  function draw() {
    const sides = [HEAD, BASE].map((side) => ({ side, ...layOut(side) }));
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
    picture.setAttribute("height", y);
    picture.setAttribute("viewBox", `0 0 ${style.width} ${y}`);
    byId("measure").textContent = `${state.measure} change, ${unit}`;
    byId("less").textContent = `${weight(-largest, true)} less`;
    byId("more").textContent = `${weight(largest, true)} more`;
    toggle.textContent = `Show ${state.measure === "self" ? "inclusive" : "self"} change`;
    reset.disabled = !state.zoom.parent;
    rest();
  }

  function say(first, second) {
    lines[0].textContent = fitted(first, style.width - 2 * style.margin);
    lines[1].textContent = second;
  }

  // What the status lines say while no frame is under the pointer.
  function rest() {
    if (!state.matches) return say("Hover for a frame's figures, and click to zoom.", "");
    const self = [0, 0];
    const inclusive = [0, 0];
    // A match inside another is already in that one's inclusive weight.
    const waiting = [[state.zoom, false]];
    let cut = false;
    while (waiting.length) {
      const [node, inside] = waiting.pop();
      const found = state.matches(node);
      cut ||= node.cut > 0;
      for (const side of found ? [BASE, HEAD] : []) {
        self[side] += node.self[side];
        if (!inside) inclusive[side] += node.inclusive[side];
      }
      for (const child of node.children) waiting.push([child, inside || found]);
    }
    const among = cut ? ", among the frames that this picture holds" : "";
    if (!inclusive[BASE] && !inclusive[HEAD]) return say(`Nothing matches${among}.`, "");
    return say(`Matches${among}:`, facts({ self, inclusive }).join("; "));
  }

  // The text as it stands, since names are full of brackets, or as a regular expression.
  function matcher(text) {
    let pattern = null;
    try {
      pattern = new RegExp(text, "i");
    } catch {
      pattern = null;
    }
    const lower = text.toLowerCase();
    return ({ name, parent }) =>
      Boolean(parent) && (name.toLowerCase().includes(lower) || Boolean(pattern?.test(name)));
  }

  function update(changes) {
    Object.assign(state, changes);
    draw();
  }

  // The frame is lit on both sides.
  function hover(event, entering) {
    const node = nodeOf.get(event.target.closest("g"));
    if (!node) return;
    for (const rect of node.rects) rect.style.cssText = entering ? "stroke:#000;stroke-width:2" : "";
    if (entering) say(tag(node) + node.label, facts(node).join("; "));
    else rest();
  }

  header.firstElementChild.setAttribute("height", style.header + STATUS_PX);
  const lines = [12, 28].map((y, number) =>
    add(header, "text", { id: `status-${number}`, x: style.margin, y: style.header + y }),
  );
  const place = { x: style.margin, y: 28, width: 700, height: 28 };
  const bar = add(add(header, "foreignObject", place), "div", {}, null, HTML);
  bar.style.cssText = "display:flex;gap:8px;padding:2px";
  const hint = { id: "search", placeholder: "Search: text or regex", "aria-label": "Search" };
  const search = add(bar, "input", { ...hint, size: 32 }, null, HTML);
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
