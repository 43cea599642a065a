import { useEffect, useLayoutEffect, useRef, useState } from "react";
import { flushSync } from "react-dom";

import type { Row } from "./rows";

const AT_END = 24; // px
const AHEAD = 1200; // px of rows that are kept ready beyond each edge of the view
const STEP = 3; // rows a frame
const A_VIEW = 40; // rows that surely fill the view, so that the first can stand at its top
const KEPT = 120; // rows, before any far from the view are dropped
const NEWEST = { from: Infinity, to: Infinity };

/**
 * Draws only the rows around the view, and moves that range a little in each frame, so that no frame is long
 * (benchmarks/console.py). It begins at the end, and stays there for as long as the user does. It goes once to
 * the `wanted` seq.
 */
export function useScroll(rows: Row[], loadOlder?: () => Promise<void>, wanted?: number) {
  const scroller = useRef<HTMLDivElement>(null);
  const [range, setRange] = useState(NEWEST); // by seq, which outlasts a new page or branch
  const [isAway, setAway] = useState(false);
  const place = useRef({ isStuck: true, top: 0, reached: -1 });

  const indexOf = (seq: number) => rows.findLastIndex((row) => row.seq < seq) + 1;
  const first = Math.max(0, Math.min(indexOf(range.from), rows.length - STEP));
  const end = Math.min(rows.length, Math.max(indexOf(range.to), first + STEP));
  if (rows[first] && rows[first].seq < range.from) setRange({ ...range, from: rows[first].seq });
  const hasEnd = range.to === Infinity;

  useLayoutEffect(() => {
    const [box, now] = [scroller.current!, place.current];
    const onScroll = () => {
      // Content that grows leaves the view behind too, but only the user moves it up.
      if (hasEnd && roomBelow(box) < AT_END) now.isStuck = true;
      else if (box.scrollTop < now.top) now.isStuck = false;
      now.top = box.scrollTop;
      setAway(!now.isStuck);
    };
    const sizes = new ResizeObserver(() => {
      onScroll();
      if (now.isStuck) box.scrollTop = box.scrollHeight;
      now.top = box.scrollTop;
    });
    sizes.observe(box);
    sizes.observe(box.firstElementChild!);
    box.addEventListener("scroll", onScroll);
    return () => {
      sizes.disconnect();
      box.removeEventListener("scroll", onScroll);
    };
  }, [hasEnd]);

  useEffect(() => {
    const [box, now] = [scroller.current!, place.current];
    let frame = 0;
    const move = () => {
      if (wanted !== undefined && wanted !== now.reached) {
        const at = rows.findIndex((row) => row.seq >= wanted);
        flushSync(() => setRange({ from: wanted, to: rows[at + A_VIEW]?.seq ?? Infinity }));
        box.scrollTop = 0;
        return void Object.assign(now, { isStuck: false, top: 0, reached: wanted });
      }
      const drawn = [...box.querySelectorAll(".row:not([hidden])")];
      const view = box.getBoundingClientRect();
      const isMany = drawn.length > KEPT;
      let [from, to] = [first, end];
      if (box.scrollTop < AHEAD) from = Math.max(0, first - STEP);
      else if (isMany && view.top - topOf(drawn[STEP]!) > 2 * AHEAD) from += STEP;
      if (roomBelow(box) < AHEAD) to = Math.min(rows.length, end + STEP);
      else if (isMany && !now.isStuck && topOf(drawn.at(-STEP)!) - view.bottom > 2 * AHEAD) to -= STEP;
      if (box.scrollTop < AHEAD && !first) void loadOlder?.();
      if (from === first && to === end && hasEnd === (end === rows.length)) return;

      const anchor = drawn.findLast((row) => topOf(row) <= view.top) ?? drawn[0];
      const before = anchor ? topOf(anchor) : 0;
      flushSync(() => setRange({ from: rows[from]?.seq ?? Infinity, to: rows[to]?.seq ?? Infinity }));
      const shift = anchor ? topOf(anchor) - before : 0;
      if (shift) box.scrollTop += shift;
      now.top = box.scrollTop;
    };
    const soon = () => {
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(move);
    };
    soon();
    box.addEventListener("scroll", soon);
    return () => {
      cancelAnimationFrame(frame);
      box.removeEventListener("scroll", soon);
    };
  }, [rows, first, end, hasEnd, loadOlder, wanted]);

  const toEnd = () => {
    Object.assign(place.current, { isStuck: true, top: 0 });
    if (hasEnd) scroller.current!.scrollTop = scroller.current!.scrollHeight;
    else setRange(NEWEST);
  };
  return { scroller, drawn: rows.slice(first, end), isAtFirst: !first, isAway, toEnd };
}

const topOf = (element: Element) => element.getBoundingClientRect().top;
const roomBelow = (box: Element) => box.scrollHeight - box.scrollTop - box.clientHeight;
