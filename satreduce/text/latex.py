"""Escaping of user-supplied text for LaTeX, so that it prints literally and compiles under pdflatex with no package."""

import unicodedata

_ESCAPES = {char: "\\" + char for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    # After the \\ that ends a table's row, these would be read as its arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
    "\r": " ",
    "\t": " ",
    "\N{NO-BREAK SPACE}": "~",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    "\N{LEFT SINGLE QUOTATION MARK}": r"\textquoteleft{}",
    "\N{RIGHT SINGLE QUOTATION MARK}": r"\textquoteright{}",
    "\N{LEFT DOUBLE QUOTATION MARK}": r"\textquotedblleft{}",
    "\N{RIGHT DOUBLE QUOTATION MARK}": r"\textquotedblright{}",
    "\N{MULTIPLICATION SIGN}": r"\ensuremath{\times}",
    "\N{MICRO SIGN}": r"\ensuremath{\mu}",
    "°": r"\textdegree{}",
    "€": r"\texteuro{}",
    "£": r"\pounds{}",
    "±": r"\ensuremath{\pm}",
    "≤": r"\ensuremath{\le}",
    "≥": r"\ensuremath{\ge}",
    "²": r"\textsuperscript{2}",
    "³": r"\textsuperscript{3}",
}
_LETTERS = dict(zip("ßæÆœŒøØłŁ", ("ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L"), strict=True))
_ESCAPES |= {char: f"\\{name}{{}}" for char, name in _LETTERS.items()}
for _char in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ":
    _name = unicodedata.name(_char).split()[-1].replace("LAMDA", "LAMBDA")
    _ESCAPES[_char] = f"\\ensuremath{{\\{_name.title() if _char.isupper() else _name.lower()}}}"

# The combining marks that every font encoding can typeset.
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_MAX_LINE_CHARACTERS = 2000  # TeX has a limit on the length of a line.


def escape_latex(text: str) -> str:
    """Return `text` as ASCII for text mode. A character that pdflatex has no font for is written as [U+4E2D]."""
    text = unicodedata.normalize("NFC", text)
    pieces = []
    for index, char in enumerate(text):
        if index and index % _MAX_LINE_CHARACTERS == 0:
            pieces.append("%\n{}")
        if index and char in "-," and text[index - 1] == char:
            pieces.append(r"\kern0pt{}")  # Prevent the ligature for a dash or a quotation mark.
        pieces.append(_escape_character(char))
    return "".join(pieces)


def _escape_character(char: str) -> str:
    if char in _ESCAPES:
        return _ESCAPES[char]
    if " " <= char <= "~":
        return char
    base, *marks = list(unicodedata.normalize("NFD", char))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"{{[}}U+{ord(char):04X}{{]}}"
