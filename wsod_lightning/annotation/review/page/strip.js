// The small overlays. Only those in sight exist, so that their number does not matter.

import { stateOf, wordOf } from "./decisions.js";
import { address } from "./server.js";

const COLUMNS = 2;
const HEIGHT = 116;

export class Strip {
  items = [];
  current = null;
  #tiles = new Map();
  #lanes = [Promise.resolve(), Promise.resolve()];

  constructor(element, choose) {
    Object.assign(this, { element, choose });
    element.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(element);
  }

  show(items, current) {
    Object.assign(this, { items, current });
    const { element } = this;
    element.firstChild.style.height = `${Math.ceil(items.length / COLUMNS) * HEIGHT}px`;
    const top = Math.floor(items.indexOf(current) / COLUMNS) * HEIGHT;
    element.scrollTop = Math.min(top, Math.max(element.scrollTop, top + 3 * HEIGHT - element.clientHeight));
    this.draw();
  }

  draw() {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.floor(scrollTop / HEIGHT) * COLUMNS;
    const inSight = this.items.slice(first, Math.ceil((scrollTop + clientHeight) / HEIGHT) * COLUMNS);
    for (const [item, tile] of this.#tiles) {
      if (inSight.includes(item)) continue;
      tile.remove();
      this.#tiles.delete(item);
    }
    inSight.forEach((item, offset) => this.#fill(this.#tiles.get(item) ?? this.#add(item), item, first + offset));
  }

  #add(item) {
    const tile = document.getElementById("tile").content.firstElementChild.cloneNode(true);
    tile.addEventListener("click", () => this.choose(item));
    this.#tiles.set(item, this.element.firstChild.appendChild(tile));
    return tile;
  }

  #fill(tile, item, place) {
    const [image, word, confidence] = tile.children;
    tile.style.top = `${Math.floor(place / COLUMNS) * HEIGHT}px`;
    tile.style.left = `${((place % COLUMNS) * 100) / COLUMNS}%`;
    tile.style.height = `${HEIGHT}px`;
    tile.className = `tile ${stateOf(item)}`;
    tile.title = item.photo;
    tile.ariaCurrent = item === this.current;
    word.textContent = wordOf(item);
    confidence.textContent = item.confidence?.toFixed(2) ?? "";
    // A browser sends six requests at once. Small pictures get two, so that a click never waits behind them.
    const source = address(item, "overlay");
    if (tile.source === source) return;
    tile.source = source;
    const lane = place % this.#lanes.length;
    this.#lanes[lane] = this.#lanes[lane].then(() => {
      if (!tile.isConnected || tile.source !== source) return;
      image.src = source;
      return image.decode().catch(() => {}); // the large picture says what is wrong
    });
  }
}
