// Times in the browser's zone, or in UTC. The server, and any address that the page writes, use UTC.

import { current } from "./address.js";

const SERVER_TIME = /\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?Z/g;

export const browserZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const isUtc = () => current().get("zone") === "UTC";
export const zoneName = () => (isUtc() ? "UTC" : browserZone);

const formats = new Map();

function partsOf(seconds) {
  const timeZone = zoneName();
  if (!formats.has(timeZone)) {
    const two = ["month", "day", "hour", "minute", "second"].map((name) => [name, "2-digit"]);
    const rest = { year: "numeric", fractionalSecondDigits: 3, hourCycle: "h23" };
    const options = { ...Object.fromEntries(two), ...rest, timeZone, timeZoneName: "short" };
    formats.set(timeZone, new Intl.DateTimeFormat("en", options));
  }
  const parts = formats.get(timeZone).formatToParts(Math.round(seconds * 1000));
  return Object.fromEntries(parts.map(({ type, value }) => [type, value]));
}

export function dayOf(seconds) {
  const { year, month, day } = partsOf(seconds);
  return `${year}-${month}-${day}`;
}

/** Such as "2027-01-31 13:00:00 GMT+1". */
export function momentText(seconds) {
  const { hour, minute, second, fractionalSecond, timeZoneName } = partsOf(seconds);
  const fraction = fractionalSecond === "000" ? "" : `.${fractionalSecond}`;
  return `${dayOf(seconds)} ${hour}:${minute}:${second}${fraction} ${timeZoneName}`;
}

export const localised = (text) =>
  text.replace(SERVER_TIME, (time) => edgeText(time.replace(" ", "T")));

/** A span's edge as Unix seconds. NaN if it has no zone, since only the daemon knows the stream's. */
export function secondsOf(edge) {
  const zoned = /T.*(Z|[+-]\d\d:?\d\d)$/.test(edge) && edge;
  return new Date(Number(edge || NaN) * 1000 || zoned || NaN) / 1000;
}

export const edgeText = (edge) => (Number.isNaN(secondsOf(edge)) ? edge : momentText(secondsOf(edge)));

export const isoText = (seconds) => new Date(seconds * 1000).toISOString().replace(".000", "");

/** The span of a day such as "2027-01-31", which has 23 or 25 hours when the clocks change. */
export function spanOfDay(text) {
  const [year, month, day] = text.split("-").map(Number);
  const midnight = (date) =>
    isoText((isUtc() ? Date.UTC(year, month - 1, date) : new Date(year, month - 1, date)) / 1000);
  return { start: midnight(day), end: midnight(day + 1) };
}

/** A date whose local fields are those of the chosen zone, as uPlot wants it. */
export function axisDate(seconds) {
  const date = new Date(seconds * 1000);
  return isUtc() ? uPlot.tzDate(date, "Etc/UTC") : date;
}
