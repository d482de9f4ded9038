"""Someone's text, made safe to show in a terminal, a log or a page."""


def plain(text: object, keep: str = "") -> str:
    """Spells out the characters, but for `keep`, that could end a line, hide text or control a terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(one if one.isprintable() or one in keep else ascii(one)[1:-1] for one in text)
