"""HTML and Markdown pages."""

import os
import subprocess
from html.parser import HTMLParser

from markdown_it import MarkdownIt


def blocks(page):
    """(language, text) of each."""
    tokens = MarkdownIt().parse(page.read_text())
    return [(token.info, token.content) for token in tokens if token.type == "fence"]


HOSTILE = "<b>=1: x"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())


def browser(path):
    """The page as Chromium has it once it has loaded."""
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--dump-dom"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags.append(f"--user-data-dir={path.parent / 'profile'}")
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = ["chromium", *flags, path.as_uri()]
    return Page(subprocess.run(command, capture_output=True, text=True, timeout=100).stdout)
