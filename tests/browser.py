"""A browser page that remembers what went wrong, and what it asked for."""

from urllib.parse import urlsplit

PHONE, DESKTOP = {"width": 375, "height": 720}, {"width": 1280, "height": 800}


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
        assert self.fits()
        return self.page

    def origins(self):
        urls = (urlsplit(url.removeprefix("blob:")) for url in self.requests)
        return {f"{url.scheme}://{url.netloc}" for url in urls}

    def fits(self):
        return self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def cells(page, selector):
    """The body of a table, as the text of each row's cells."""
    rows = page.locator(f"{selector} tbody tr")
    return rows.evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.innerText.trim()))")
