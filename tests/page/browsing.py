"""What a person does on the page, and sees there."""

from urllib.parse import parse_qsl, urlsplit

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}

_COUNT_PIXELS = """(canvas, [name, inOneColumn]) => {
  const style = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const wanted = [1, 3, 5].map((at) => parseInt(style.slice(at, at + 2), 16));
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const counts = new Array(width).fill(0);
  for (let at = 0; at < data.length; at += 4) {
    const isNear = wanted.every((value, channel) => Math.abs(data[at + channel] - value) < 12);
    if (isNear && data[at + 3]) counts[(at / 4) % width]++;
  }
  return inOneColumn ? Math.max(...counts) : counts.reduce((sum, count) => sum + count);
}"""


def see(page, selector, text):
    page.locator(selector).filter(has_text=text).first.wait_for()


def fact(page, title, value):
    see(page, f"#facts dt:text-is('{title}') + dd", value)


def column(page, name):
    return page.locator(f"#streams .{name}").all_text_contents()


def address(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def pixels_of(page, chart, colour, in_one_column=False):
    return page.locator(f"{chart} canvas").evaluate(_COUNT_PIXELS, [colour, in_one_column])


def place_of(page, chart, share):
    """Halfway up a chart, and this far across it."""
    area = page.locator(f"{chart} .u-over")
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def drag(page, chart, start, end):
    """With a finger, if the device has a touch screen."""
    first, last = place_of(page, chart, start), place_of(page, chart, end)
    if not page.evaluate("() => navigator.maxTouchPoints"):
        page.mouse.move(*first)
        page.mouse.down()
        page.mouse.move(*last, steps=5)
        return page.mouse.up()
    screen = page.context.new_cdp_session(page)
    for step in range(6):
        point = {"x": first[0] + (last[0] - first[0]) * step / 5, "y": first[1]}
        kind = "touchMove" if step else "touchStart"
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
