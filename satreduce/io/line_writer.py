"""Write attribute sets as lines of names, fast enough for millions of sets."""

import json
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from satreduce.kernels.compiler import UInt64Matrix
from satreduce.kernels.sets import COPY_BYTES, render_sets
from satreduce.solver.cnf.masks import count_bits
from satreduce.text.names import quote_name

_SEPARATOR = b", "
_BUFFER_BYTES = 2**19


class LineWriter:
    """Writes each set to `file` as one line: a list as `format_names` prints it or, if `as_json`, a JSON array.

    `count` is the number of lines written.
    """

    def __init__(self, names: Sequence[str], file: BinaryIO, *, as_json: bool) -> None:
        self.count = 0
        self._file = file
        texts = [json.dumps(name, ensure_ascii=False) if as_json else quote_name(name) for name in names]
        brackets = [b"[", b"]\n"] if as_json else [b"", b"\n"]
        fragments = [text.encode() + _SEPARATOR for text in texts] + brackets
        self._empty_line = b"".join(brackets)
        self._fragments = np.frombuffer(bytearray(b"".join(fragments) + bytes(COPY_BYTES)), np.uint8)
        self._offsets = np.cumsum([0, *map(len, fragments)], dtype=np.int64)
        # `_max_line_bytes[size]` is an upper bound on the length of the line for a set of that size.
        self._max_line_bytes = np.cumsum([3, *sorted(map(len, fragments), reverse=True)])
        self._buffer = np.empty(_BUFFER_BYTES + int(self._max_line_bytes[-1]) + COPY_BYTES, np.uint8)

    def write(self, sets: UInt64Matrix) -> None:
        """Write the bit sets in `sets`. Only whole lines are written, so that interrupted output remains parseable."""
        max_size = int(count_bits(sets).max())
        chunk_size = max(_BUFFER_BYTES // int(self._max_line_bytes[max_size]), 1)
        for start in range(0, len(sets), chunk_size):
            chunk = sets[start : start + chunk_size]
            if max_size:
                length = render_sets(chunk, self._fragments, self._offsets, len(_SEPARATOR), self._buffer)
                self._file.write(self._buffer[:length].data)
            else:
                self._file.write(self._empty_line)
            self.count += len(chunk)
        self._file.flush()
