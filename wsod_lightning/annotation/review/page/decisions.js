// Changes to the masks: sent one after another, and undone in the opposite order.

import { ask } from "./server.js";

export const wordOf = (item) => item.decision?.word ?? item.word;

export function stateOf(item) {
  const verdict = item.expected ?? item.decision?.verdict ?? "open";
  return verdict === "accepted" && item.decision?.drawn ? "mended" : verdict;
}

const snapshot = (item) => ({ decision: item.decision, clicks: item.clicks });

export class Decisions {
  done = []; // each step is an item, its snapshot from before, and the action
  undone = [];
  waiting = 0;
  #queue = Promise.resolve();

  constructor({ changed, failed }) {
    Object.assign(this, { changed, failed });
  }

  act(item, action) {
    return this.#inTurn(async () => {
      const before = snapshot(item);
      await this.#send(item, before, action);
      if (JSON.stringify(before.decision) === JSON.stringify(item.decision)) return;
      this.done.push({ item, before, action });
      this.undone = [];
    });
  }

  // The page moves on at once, so until it is saved the item shows the verdict that it will have.
  async judge(item, kind) {
    item.expected = `${kind}ed`;
    await this.act(item, { kind });
    delete item.expected;
    this.changed();
  }

  // If the last step was a click on this item, it is made again with another reach.
  resizeClick(item, reach) {
    return this.#inTurn(async () => {
      const step = this.done.at(-1);
      if (step?.item !== item || step.action.kind !== "click" || this.undone.length) return;
      await this.#send(item, step.before, { ...step.action, reach });
    });
  }

  undo = () => this.#travel("done", "undone");
  redo = () => this.#travel("undone", "done");

  #travel(from, to) {
    return this.#inTurn(async () => {
      const step = this[from].at(-1);
      if (!step) return;
      const before = snapshot(step.item);
      await this.#send(step.item, step.before, { kind: "restore" });
      this[to].push({ ...this[from].pop(), before });
      return step.item;
    });
  }

  async #send(item, start, action) {
    if (action.kind === "original") return this.#send(item, { decision: null, clicks: [] }, { kind: "restore" });
    const change = { seen: item.decision, start: start.decision, action: { ...action, earlier: start.clicks } };
    try {
      item.decision = (await ask(`items/${item.number}`, change)).decision;
      item.clicks = action.kind === "clear" ? [] : action.point ? [...start.clicks, action.point] : start.clicks;
    } catch (error) {
      if (error.reply?.decision !== undefined) item.decision = error.reply.decision;
      throw Object.assign(error, { item });
    }
  }

  #inTurn(work) {
    this.waiting++;
    this.changed();
    this.#queue = this.#queue
      .then(work)
      .catch(this.failed)
      .finally(() => {
        this.waiting--;
        this.changed();
      });
    return this.#queue;
  }
}
