import { drawing, element, quiet } from "./dom.js";

const WIDTH = 320, HEIGHT = 118, LEFT = 36, RIGHT = 8, TOP = 8, BOTTOM = 18;
const number = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

const frame = (description, ...parts) =>
  drawing("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": description }, ...parts);
const label = (x, y, anchor, text) => drawing("text", { x, y, "text-anchor": anchor }, text);

function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * power).find((top) => top >= value) ?? value;
}

/** `series` maps a name to one value, or null, for each of `times`. */
export function lines(times, series) {
  const values = Object.values(series).flat().filter((value) => value !== null);
  if (!values.some((value) => value > 0)) return [quiet("Nothing yet.")];
  const top = roundedUp(Math.max(...values));
  const x = (at) => LEFT + ((WIDTH - LEFT - RIGHT) * at) / Math.max(times.length - 1, 1);
  const y = (value) => HEIGHT - BOTTOM - ((HEIGHT - TOP - BOTTOM) * value) / top;
  const clock = (time) => new Date(1000 * time).toTimeString().slice(0, 8);
  const grid = [0, top / 2, top].flatMap((value) => [
    drawing("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value), class: "grid" }),
    label(LEFT - 5, y(value) + 3, "end", number.format(value)),
  ]);
  const paths = Object.values(series).map((line, place) => {
    // "h0" gives a point between two gaps a dot of its own.
    const step = (value, at) =>
      value === null ? "" : `${(line[at - 1] ?? null) === null ? "M" : "L"}${x(at)} ${y(value)}h0`;
    return drawing("path", { d: line.map(step).join(""), class: `series-${place}` });
  });
  const ends = [
    label(LEFT, HEIGHT - 3, "start", clock(times[0])),
    label(WIDTH - RIGHT, HEIGHT - 3, "end", clock(times.at(-1))),
  ];
  const names = Object.keys(series);
  const keys = names.map((name, place) => element("span", { className: `series-${place}` }, name));
  return [
    frame(names.join(" and "), ...grid, ...paths, ...ends),
    element("p", { className: "legend" }, ...keys),
  ];
}

/** Each arm's click rate as a dot, on a bar for its 95% interval. */
export function intervals(test) {
  const arms = Object.entries(test.arms);
  const reach = arms.flatMap(([, arm]) => arm.interval ?? [arm.click_rate ?? 0]);
  const top = Math.min(1, roundedUp(Math.max(...reach, 0.01)));
  const x = (share) => RIGHT + (WIDTH - 2 * RIGHT) * (share / top);
  const rows = arms.flatMap(([name, arm], place) => {
    const y = 32 + 42 * place, rate = arm.click_rate ?? 0, [low, high] = arm.interval ?? [rate, rate];
    const readers = `${arm.readers.toLocaleString("en")} readers`;
    return [
      label(RIGHT, y - 14, "start", `${name.toUpperCase()} ${test.models[name]}: ${percent(rate)}, ${readers}`),
      drawing("line", { x1: x(0), x2: x(top), y1: y, y2: y, class: "grid" }),
      drawing("path", { d: `M${x(low)} ${y}H${x(high)}`, class: `series-${place}` }),
      drawing("circle", { cx: x(rate), cy: y, r: 3.5, class: `series-${place}` }),
    ];
  });
  const axis = [label(x(0), HEIGHT - 22, "start", "0%"), label(x(top), HEIGHT - 22, "end", percent(top))];
  const gap = test.interval ? `B − A: ${test.interval.map(percent).join(" to ")}. ` : "";
  const verdict = `${test.running ? "" : "Stopped. "}${gap}${test.verdict}`;
  return [frame("Click rates", ...rows, ...axis), element("p", { className: "legend" }, verdict)];
}
