// Drawing outlines on a frozen cube: by dragging, or corner by corner.

import { Placing, cleared, photograph, tag } from "./pictures.js";

const NEAR_PX = 8, DRAG_PX = 4;
const MOST_CORNERS = 400, MOST_ZOOM = 16;
const DRAFT = "#ffffff";

export class Outlining {
  /** `marks()` gives the finished {corners, name, colour}; `add(corners)` and `undo()` change them. */
  constructor(canvas, marks, add, undo) {
    Object.assign(this, { canvas, marks, add, undo, locked: false });
    this.show(null);
    const point = (event) => [event.offsetX, event.offsetY];
    const on = (type, act, options) =>
      canvas.addEventListener(type, (event) => {
        if (!this.placing || (this.locked && type !== "wheel")) return;
        act(event);
        this.draw();
      }, options);
    on("pointerdown", (event) => event.button === 0 && this.#press(point(event), event.pointerId));
    on("pointermove", (event) => this.#move(point(event)));
    on("pointerup", () => this.#release());
    on("dblclick", () => this.#close());
    on("wheel", (event) => this.#zoom(point(event), event), { passive: false });
    on("keydown", (event) => {
      if (event.key === "Enter") this.#close();
      if (event.key === "Backspace" && !this.draft.pop()) this.undo();
    });
    new ResizeObserver(() => this.#fit()).observe(canvas);
  }

  show(cube) {
    Object.assign(this, { cube, picture: cube && photograph(cube), draft: [], pressed: null, cursor: null });
    this.#fit();
  }

  draw() {
    const context = cleared(this.canvas), { placing, draft } = this;
    if (!placing) return;
    placing.draw(context, this.picture);
    const trace = (corners, colour) => {
      Object.assign(context, { strokeStyle: colour, fillStyle: `${colour}30`, lineWidth: 2, lineJoin: "round" });
      context.beginPath();
      corners.forEach((corner) => context.lineTo(...placing.toCanvas(corner)));
    };
    for (const { corners, name, colour } of this.marks()) {
      trace(corners, colour);
      context.closePath();
      context.fill("evenodd");
      context.stroke();
      const [x, y] = placing.toCanvas(corners.reduce((a, b) => (b[1] < a[1] ? b : a)));
      if (name && y > 0) tag(context, name, x, y - 3, colour, "#08130f", true);
    }
    if (!draft.length) return;
    trace([...draft, this.cursor ?? draft.at(-1)], DRAFT);
    context.stroke();
    context.beginPath();
    context.arc(...placing.toCanvas(draft[0]), NEAR_PX - 2, 0, 2 * Math.PI);
    context.stroke();
  }

  #fit() {
    this.placing = this.cube && Placing.centred(this.cube, this.canvas);
    this.draw();
  }

  #corner(point) {
    const limits = [this.cube.samples, this.cube.lines];
    return this.placing.toCube(point).map((value, axis) => +Math.min(Math.max(value, 0), limits[axis]).toFixed(2));
  }

  #apart(point, corner) {
    const [x, y] = this.placing.toCanvas(corner);
    return Math.hypot(point[0] - x, point[1] - y);
  }

  #press(point, pointerId) {
    if (this.draft.length >= 3 && this.#apart(point, this.draft[0]) < NEAR_PX) return this.#close();
    this.canvas.setPointerCapture(pointerId);
    this.pressed = { corners: this.draft.length };
    this.draft.push(this.#corner(point));
  }

  #move(point) {
    this.cursor = this.#corner(point);
    if (this.pressed && this.draft.length && this.#apart(point, this.draft.at(-1)) > DRAG_PX) this.draft.push(this.cursor);
  }

  /** A drag is a whole outline; a click, even an unsteady one, is a corner. */
  #release() {
    if (this.pressed?.corners === 0 && this.draft.length > 3) this.#close();
    this.pressed = null;
  }

  #close() {
    const stride = Math.ceil(this.draft.length / MOST_CORNERS);
    if (this.draft.length >= 3) this.add(this.draft.filter((_, at) => at % stride === 0));
    this.draft = [];
  }

  #zoom([x, y], event) {
    event.preventDefault();
    const { left, top, across } = this.placing, whole = Placing.centred(this.cube, this.canvas);
    const scale = Math.min(across * (event.deltaY < 0 ? 1.25 : 0.8), MOST_ZOOM * whole.across), gain = scale / across;
    this.placing = scale > 1.01 * whole.across ? new Placing(this.cube, x + (left - x) * gain, y + (top - y) * gain, scale) : whole;
  }
}
