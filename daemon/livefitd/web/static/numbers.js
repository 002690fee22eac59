// Numbers as people type and read them.

const DECIMAL_MARK = (1.5).toLocaleString().includes(",") ? "," : ".";
const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const MAYBE_THOUSANDS = /^[-+]?[1-9]\d{0,2}[.,]\d{3}$/;

/** Takes a decimal comma or point in any locale. Gives the number with a point, or a problem. */
export function readNumber(typed) {
  const text = typed.normalize("NFKC").trim().replace("−", "-");
  const number = text.replace(",", ".").replace(/^\+/, "");
  if (MAYBE_THOUSANDS.test(text) && !text.includes(DECIMAL_MARK)) {
    const [whole, fraction] = number.split(".");
    const readings = `${whole}${fraction} or ${whole}${DECIMAL_MARK}${fraction}`;
    return { problem: `“${typed}” can be read in two ways. Write ${readings}.` };
  }
  if (text === "" || (NUMBER.test(text) && Number.isFinite(Number(number)))) return { number };
  const example = `10${DECIMAL_MARK}5 or -2000`;
  return { problem: `“${typed}” is not a number. Write one such as ${example}, with no unit.` };
}

export const asTyped = (number) => number.replace(".", DECIMAL_MARK);

export const grouped = (count) => count.toLocaleString("en");

export function quantityText(value, unit) {
  const digits = Math.min(Math.max(7, Math.ceil(Math.log10(Math.abs(value))) + 3), 16);
  return `${Number(value.toPrecision(digits))} ${unit ?? ""}`.trim();
}
