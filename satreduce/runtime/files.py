"""Reading and writing files, with errors that name the file and the cause."""

import codecs
import errno
import gzip
import io
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from satreduce import limits
from satreduce.errors import InputError, LimitError

PathLike = str | os.PathLike[str]


# Unicode, and the encodings in which Windows saves text in the most widely used languages.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "gb18030", "big5", "cp932", "cp949"),
)
# A few symbols such as µ are weak evidence. The most common encoding is then the most likely, and the least harmful
# if wrong, since it never decodes two bytes as one character.
_CONFIDENCE_BONUS: dict[str | None, float] = {"Windows-1252": 0.05}
_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 2**22
_SIZE_SCAN_THRESHOLD_BYTES = 2**29
_SIGNED_NUMBER = re.compile(r"[+-]([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")


def get_display_name(path: PathLike) -> str:
    """Return the name of the input `path` for use in messages."""
    return "standard input" if path == "-" else os.fspath(path)


def read_bytes(path: PathLike) -> bytes:
    """Return the content of the file at `path`, or of standard input for `-`. Gzip data is decompressed."""
    name = get_display_name(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            if path != "-":
                _check_size(os.fstat(file.fileno()).st_size, name)
            content = _read_within_limit(file, name)
        if content.startswith(_GZIP_MAGIC):
            content = _read_within_limit(gzip.GzipFile(fileobj=io.BytesIO(content)), name, compressed=content)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"cannot read {name}: the gzip data is damaged or truncated ({error}).") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}.") from None
    return content


def _read_within_limit(file: io.BufferedIOBase | BinaryIO, name: str, compressed: bytes | None = None) -> bytes:
    """Read `file` up to `MAX_INPUT_BYTES`. `compressed` is the gzip data that `file` decompresses, if any."""
    content = io.BytesIO()
    while block := file.read(_BLOCK_BYTES):
        content.write(block)
        _check_size(content.tell(), name)
        if compressed and content.tell() > _SIZE_SCAN_THRESHOLD_BYTES:
            # Measure large content once without storing it, so that rejecting it takes little memory.
            _check_size(gzip.GzipFile(fileobj=io.BytesIO(compressed)).seek(limits.MAX_INPUT_BYTES + 1), name)
            compressed = None
    return content.getvalue()


def _check_size(size: int, name: str) -> None:
    if size > limits.MAX_INPUT_BYTES:
        raise LimitError(f"{name} holds more than the limit of {limits.MAX_INPUT_BYTES:,} bytes.")


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """Return the text of the file at `path`, or of standard input for `-`. An `encoding` of None is detected."""
    return to_utf8(read_bytes(path), get_display_name(path), encoding)[0].decode()


def to_utf8(content: bytes, name: str, encoding: str | None = None) -> tuple[bytes, str | None]:
    """Return `content` as UTF-8 with no byte-order mark, and the encoding if a non-Unicode one was guessed.

    An `encoding` of None is detected. `name` identifies the input in error messages.
    """
    if encoding is None and content.isascii() and b"\0" not in content:
        return content, None  # Nothing to decode, which avoids a copy and a slow import.
    guess = None
    try:
        if encoding is None:
            import chardet

            matches = chardet.detect_all(
                content, ignore_threshold=True, max_bytes=len(content), include_encodings=_ENCODINGS
            )
            best = max(matches, key=lambda match: match["confidence"] + _CONFIDENCE_BONUS.get(match["encoding"], 0))
            guess = encoding = best["encoding"]
        if encoding is None:
            raise InputError(f"{name} does not look like text. If it is, give --encoding.")
        text = content.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
        return text, None if guess is None or guess.lower().startswith("utf") else guess
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}: try utf-8, utf-16, cp1252 or gbk.") from None
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding} text ({error}): give the right --encoding.") from None


def check_not_an_input(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Raise `InputError` if the output `path` is the same file as one of `inputs`, under any name."""
    for source in inputs:
        with suppress(OSError, ValueError):
            source_stat = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
            if stat.S_ISREG(source_stat.st_mode) and os.path.samestat(source_stat, os.stat(path)):
                break
    else:
        return
    raise InputError(f"{os.fspath(path)} is also the input: choose another name for the output.")


def is_standard_output(path: PathLike) -> bool:
    return os.fspath(path) in ("-", "/dev/stdout", "/dev/fd/1")


@contextmanager
def translate_write_errors(path: PathLike) -> Iterator[None]:
    """Convert an `OSError` in the block to an `InputError` that names `path`. `-` is standard output."""
    try:
        yield
    except BrokenPipeError:
        raise  # The consumer closed the pipe. The CLI then exits without a message.
    except OSError as error:
        if is_standard_output(path) and error.errno == errno.EINVAL and sys.platform == "win32":
            raise BrokenPipeError from None  # Windows reports a closed pipe as EINVAL.
        name = "standard output" if is_standard_output(path) else os.fspath(path)
        raise InputError(f"cannot write {name}: {error.strerror or error}.") from None


@contextmanager
def open_atomic_output(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """Yield a binary file that is renamed to `path` only when the block succeeds.

    `path` must not be one of `inputs`. Standard output (`-`) and devices are written directly.
    """
    check_not_an_input(path, inputs)
    with translate_write_errors(path):
        if is_standard_output(path):
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                yield device
        else:
            with _open_replacement(Path(os.path.realpath(path))) as file:
                yield file


@contextmanager
def _open_replacement(target: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that then replaces `target`.

    Its name is derived from `target`, so the next write removes a temporary file that a killed process left behind.
    """
    temporary_path = target.with_name(f".satreduce-{zlib.crc32(os.fsencode(target.name)):08x}.part")
    temporary_path.unlink(missing_ok=True)
    try:
        with open(temporary_path, "xb") as file:
            if target.exists():
                open(target, "ab").close()  # Renaming would replace even a write-protected file.
                temporary_path.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            if not os.path.samestat(os.fstat(file.fileno()), temporary_path.stat()):
                raise OSError("another process is writing the same file")
        os.replace(temporary_path, target)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def escape_spreadsheet_formula(cell: str) -> str:
    """Return `cell`, prefixed with an apostrophe if a spreadsheet would evaluate it as a formula."""
    is_formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula and not _SIGNED_NUMBER.fullmatch(cell) else cell
