"""A browser page that remembers what went wrong, and what it asked for."""

import os
import shutil
from urllib.parse import urlsplit

import pytest

PHONE, DESKTOP = {"width": 320, "height": 640}, {"width": 1280, "height": 800}

OVERFLOW = """() => {
  const page = document.documentElement;
  const found = [page, ...document.querySelectorAll("body *")].filter((box) => {
    const { overflowX, textOverflow } = getComputedStyle(box);
    const hides = box === page || /auto|scroll/.test(overflowX) || textOverflow === "ellipsis";
    const isMeant = box.matches("nav, input, select, [tabindex], [title]");
    return hides && !isMeant && box.scrollWidth > box.clientWidth + 1;
  });
  return found.map((box) => `${box.scrollWidth} px in ${box.outerHTML.slice(0, 120)}`);
}"""
"""Lists what is too wide: the page, a box that scrolls sideways, or a text that is cut short.

A box may scroll if the keyboard can reach it, and a text may be cut if it has a title.
"""


def program(*names):
    """Return the first of these programs that is on the PATH. Only in CI must there be one."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"{names[-1]} is not on the PATH")


class Watched:
    def __init__(self, page):
        self.page, self.errors, self.requests = page, [], []
        page.on("console", lambda note: note.type == "error" and self.errors.append(note.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("dialog", lambda dialog: (self.errors.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: self.requests.append(request.url))

    def open_file(self, path):
        """Open a page that must need nothing else, and fit its window."""
        self.page.goto(path.as_uri())
        assert self.errors == []
        assert self.requests == [path.as_uri()]
        assert self.overflow() == []
        return self.page

    def origins(self):
        urls = (urlsplit(url.removeprefix("blob:")) for url in self.requests)
        return {f"{url.scheme}://{url.netloc}" for url in urls}

    def overflow(self):
        """List what is too wide for a small phone, whatever the window's own size."""
        size = self.page.viewport_size
        self.page.set_viewport_size(PHONE)
        found = self.page.evaluate(OVERFLOW)
        self.page.set_viewport_size(size)
        return found


def cells(page, selector):
    """The body of a table, as the text of each row's cells."""
    rows = page.locator(f"{selector} tbody tr")
    return rows.evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.innerText.trim()))")
