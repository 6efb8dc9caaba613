// The large photo: its overlay, zooming, and what the pointer does there.

const MARGIN = 14;
const MOST_ZOOM = 24;
const OPACITY = 0.38;
const OUTLINE = 1.25;
const TREMBLE = 5; // pixels by which a click may move and still be one

export class Stage {
  tool = "click";
  brush = 24; // its width on the screen
  bare = false;
  photo = null;
  mask = null;
  strokes = []; // drawn over the mask until one comes that holds them
  #zoom = 1;
  #centre = [0.5, 0.5]; // like every point here, in shares of the photo's width and height
  #drag = null;
  #pointer = null;
  #frame = 0;
  #shape = new OffscreenCanvas(1, 1).getContext("2d");
  #edge = new OffscreenCanvas(1, 1).getContext("2d");
  #probe = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

  constructor(canvas, ring, { clicked, stroked }) {
    Object.assign(this, { canvas, ring, clicked, stroked });
    new ResizeObserver(() => this.draw()).observe(canvas);
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", (event) => this.#release(event));
    canvas.addEventListener("pointercancel", (event) => this.#release(event));
    canvas.addEventListener("pointerleave", () => this.#hover(null));
  }

  show(photo, mask) {
    Object.assign(this, { photo, mask, strokes: [] });
    this.#drag = null;
    this.fit();
  }

  fit() {
    this.#zoom = 1;
    this.#centre = [0.5, 0.5];
    this.draw();
  }

  draw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#paint();
      this.#hover(this.#pointer);
    });
  }

  // Where the photo lies on the canvas: left, top, width and height.
  #box() {
    const { clientWidth, clientHeight } = this.canvas;
    const sides = [this.photo.width, this.photo.height];
    const fitted = Math.min((clientWidth - 2 * MARGIN) / sides[0], (clientHeight - 2 * MARGIN) / sides[1]);
    const [width, height] = sides.map((side) => side * fitted * this.#zoom);
    return [clientWidth / 2 - this.#centre[0] * width, clientHeight / 2 - this.#centre[1] * height, width, height];
  }

  #pointAt(event) {
    const [left, top, width, height] = this.#box();
    return [(event.offsetX - left) / width, (event.offsetY - top) / height];
  }

  // Moves the photo so that this point of it comes under the pointer.
  #pin(point, event) {
    const under = this.#pointAt(event);
    const slack = (1 - 1 / this.#zoom) / 2;
    this.#centre = this.#centre.map((at, axis) => clamp(at + point[axis] - under[axis], 0.5 - slack, 0.5 + slack));
    this.draw();
  }

  #wheel(event) {
    event.preventDefault();
    if (!this.photo) return;
    const point = this.#pointAt(event);
    const pace = event.ctrlKey ? 0.01 : 0.002; // a pinch comes with Ctrl, in small steps
    this.#zoom = clamp(this.#zoom * Math.exp(-event.deltaY * pace), 1, MOST_ZOOM);
    this.#pin(point, event);
  }

  #press(event) {
    if (!this.photo || this.#drag) return;
    this.canvas.setPointerCapture(event.pointerId);
    const point = this.#pointAt(event);
    this.#drag = { point, x: event.offsetX, y: event.offsetY, moved: event.button !== 0 };
    if (this.tool === "click" || event.button !== 0) return;
    const width = Math.min(1, this.brush / this.#box()[2]);
    this.#drag.stroke = { points: [point], width, erase: (this.tool === "eraser") !== event.shiftKey };
    this.strokes.push(this.#drag.stroke);
    this.draw();
  }

  #move(event) {
    this.#hover(event);
    const drag = this.#drag;
    if (!drag) return;
    drag.moved ||= Math.hypot(event.offsetX - drag.x, event.offsetY - drag.y) > TREMBLE;
    if (drag.stroke) drag.stroke.points.push(this.#pointAt(event));
    else if (drag.moved) this.#pin(drag.point, event);
    this.draw();
  }

  #release(event) {
    const drag = this.#drag;
    this.#drag = null;
    if (!drag) return;
    if (drag.stroke) this.stroked(drag.stroke);
    else if (!drag.moved && event.type === "pointerup" && onPhoto(drag.point)) this.clicked(drag.point, event.shiftKey);
  }

  // The ring is the brush's outline, or the sign of what a click would do.
  #hover(event) {
    this.#pointer = event && { offsetX: event.offsetX, offsetY: event.offsetY };
    const point = event && this.photo && this.#pointAt(event);
    const clicking = this.tool === "click";
    this.ring.hidden = !point || (clicking && !onPhoto(point));
    this.canvas.style.cursor = this.ring.hidden ? "" : "crosshair";
    if (this.ring.hidden) return;
    const side = `${clicking ? 18 : this.brush}px`;
    const place = { left: `${event.offsetX}px`, top: `${event.offsetY}px` };
    Object.assign(this.ring.style, { ...place, width: side, height: side });
    this.ring.textContent = !clicking ? "" : this.#isMarked(point) ? "−" : "+";
  }

  #isMarked([x, y]) {
    this.#probe.clearRect(0, 0, 1, 1);
    this.#probe.drawImage(this.mask, -Math.floor(x * this.mask.width), -Math.floor(y * this.mask.height));
    return this.#probe.getImageData(0, 0, 1, 1).data[3] > 0;
  }

  #paint() {
    const screen = this.canvas.getContext("2d");
    const size = [this.canvas.clientWidth, this.canvas.clientHeight];
    for (const context of [screen, this.#shape, this.#edge]) {
      [context.canvas.width, context.canvas.height] = size.map((side) => Math.max(1, side * devicePixelRatio));
      context.scale(devicePixelRatio, devicePixelRatio);
    }
    if (!this.photo) return;
    const box = this.#box();
    screen.drawImage(this.photo, ...box);
    if (this.bare) return;
    this.#paintShape(box);
    for (const [x, y] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      this.#edge.drawImage(this.#shape.canvas, x * OUTLINE, y * OUTLINE, ...size);
    }
    this.#edge.globalCompositeOperation = "destination-out";
    this.#edge.drawImage(this.#shape.canvas, 0, 0, ...size);
    this.#shape.globalCompositeOperation = "source-in";
    this.#shape.fillStyle = getComputedStyle(this.canvas).color;
    this.#shape.fillRect(...box);
    screen.drawImage(this.#edge.canvas, 0, 0, ...size);
    screen.globalAlpha = OPACITY;
    screen.drawImage(this.#shape.canvas, 0, 0, ...size);
  }

  #paintShape([left, top, width, height]) {
    const shape = this.#shape;
    shape.rect(left, top, width, height);
    shape.clip();
    shape.drawImage(this.mask, left, top, width, height);
    Object.assign(shape, { strokeStyle: "white", lineCap: "round", lineJoin: "round" });
    for (const stroke of this.strokes) {
      shape.globalCompositeOperation = stroke.erase ? "destination-out" : "source-over";
      shape.lineWidth = stroke.width * width;
      shape.beginPath();
      const [[x, y]] = stroke.points;
      shape.moveTo(left + x * width + 0.01, top + y * height); // a line of no length would leave no dot
      for (const [x, y] of stroke.points) shape.lineTo(left + x * width, top + y * height);
      shape.stroke();
    }
  }
}

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
const onPhoto = (point) => point.every((share) => share >= 0 && share < 1);
