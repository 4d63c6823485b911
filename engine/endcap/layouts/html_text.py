"""The text that a description in HTML shows."""

from html.parser import HTMLParser

INLINE = {"a", "abbr", "b", "em", "font", "i", "mark", "small", "span", "strong", "sub", "sup", "u"}
HIDDEN = {"script", "style"}


class _TextCollector(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_hidden = tag in HIDDEN

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        if tag not in INLINE:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.parts.append(data)


def html_to_text(html: str) -> str:
    """On one line, without tags, scripts and styles. Text without markup comes back as it is."""
    if "<" not in html and "&" not in html:
        return html
    collector = _TextCollector()
    # The parser raises on marked sections that it doesn't know, such as Word's. Browsers take them for comments.
    collector.feed(html.replace("<![", "<!-["))
    collector.close()
    return " ".join("".join(collector.parts).split())
