"""Font selection for user-supplied names in matplotlib figures."""

from collections.abc import Iterable

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from satreduce.text.names import quote_name

_MAX_LABEL_LENGTH = 32
_DEFAULT_FONT = "DejaVu Sans"


class FontFallback:
    """The installed font `families` that together have glyphs for the characters of `texts`."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._missing_glyphs = {char for text in texts for char in text if not char.isascii()}
        self.families = [_DEFAULT_FONT]
        regular_families = {font.name for font in fontManager.ttflist if (font.style, font.weight) == ("normal", 400)}
        for family in [_DEFAULT_FONT, *sorted(regular_families)]:
            if not self._missing_glyphs or family.startswith("Last Resort"):  # That font has only placeholders.
                continue
            try:
                font = get_font(findfont(FontProperties(family=[family]), fallback_to_default=False))
            except OSError, RuntimeError, ValueError:
                continue
            if supported := {char for char in self._missing_glyphs if font.get_char_index(ord(char))}:
                self._missing_glyphs -= supported
                self.families.append(family)

    def format_label(self, name: str) -> str:
        """Return `name` shortened to `_MAX_LABEL_LENGTH`, with a character that has no glyph written as [U+4E2D]."""
        text = name if name.isprintable() else quote_name(name)
        if len(text) > _MAX_LABEL_LENGTH:
            text = f"{text[: _MAX_LABEL_LENGTH - 11]}\N{HORIZONTAL ELLIPSIS}{text[-10:]}"
        return "".join(f"[U+{ord(char):04X}]" if char in self._missing_glyphs else char for char in text)
