"""Detect known formats that satreduce does not read, so that they are not misread as CSV."""

import re
from typing import NamedTuple

from satreduce.errors import InputError

_SAMPLE_BYTES = 2**16
_NUMBER = rb"[-+]?[0-9.]++(?:[eE][-+]?[0-9]++)?"
_LABELS = rb"%b(?:,%b)*+" % (_NUMBER, _NUMBER)
# Comments and rows of zeros, and then a row of labels and `index:value` pairs.
_LIBSVM = rb"(?:(?:#[^\n]*+|%b[ \t\r]*+)\n)*+" % _NUMBER + (
    rb"%b(?:[ \t]++(?:qid|[0-9]++):%b)++[ \t]*+(?:[#\r\n]|\Z)" % (_LABELS, _NUMBER)
)
_EXTRACTION_ADVICE = "Extract the table from it, or compress that with gzip"


class _Format(NamedTuple):
    """A file has this format if it starts with `signature` and, unless `extensions` is empty, has one of them."""

    signature: bytes
    description: str
    conversion: str
    extensions: tuple[str, ...] = ()


def _describe_pandas_conversion(reader: str) -> str:
    return f'Convert it in Python: pandas.{reader}(FILE).to_csv("table.csv", index=False)'


_BINARY = rb"[^\0]{0,512}+\0"
_FORMATS = (
    _Format(rb"version https://git-lfs\.", "a Git LFS pointer, not the data", "Run `git lfs pull` to fetch the data"),
    _Format(
        rb"# Created by Octave[^\n]*+\n# name:|Octave-1-[LB]",
        "in one of Octave's own formats",
        "Save it in Octave with `save -v7 table.mat`",
    ),
    _Format(
        rb"\x89HDF\r\n",
        "an HDF5 file without MATLAB's header",
        "Save its arrays with h5py and numpy.savez, or in Octave with `save -v7 table.mat`",
    ),
    _Format(
        rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]",
        "an R data file",
        'Convert it in R: load() or readRDS() it, then write.csv(table, "table.csv", row.names = FALSE)',
    ),
    _Format(rb"\$FL[23]@\(#\)", "an SPSS file", _describe_pandas_conversion("read_spss")),
    _Format(rb"<stata_dta>", "a Stata file", _describe_pandas_conversion("read_stata")),
    _Format(_BINARY, "a Stata file", _describe_pandas_conversion("read_stata"), (".dta",)),
    _Format(rb"HEADER RECORD\*{7}LIB", "a SAS transport file", _describe_pandas_conversion("read_sas")),
    _Format(_BINARY, "a SAS file", _describe_pandas_conversion("read_sas"), (".sas7bdat",)),
    _Format(rb"(?:ARROW1|FEA1)\0", "an Arrow (Feather) file", _describe_pandas_conversion("read_feather")),
    _Format(rb"\x80[\x02-\x05]", "a Python pickle", f"If you trust it: {_describe_pandas_conversion('read_pickle')}"),
    _Format(rb"SQLite format 3\0", "an SQLite database", "Export a table with `sqlite3 -header -csv`"),
    _Format(
        rb"(?:\xef\xbb\xbf)?(?:##fileformat=VCF|#CHROM\tPOS\t)|BCF\x02",
        "a VCF file of genetic variants",
        "Convert it to a table with a row for each sample, for example with `plink2 --vcf FILE --export A`",
    ),
    _Format(
        _LIBSVM,
        "in the LIBSVM (SVMlight) format",
        'Convert it in Python: X, y = sklearn.datasets.load_svmlight_file(FILE); numpy.savez("table.npz", '
        "X=X.toarray(), y=y). If it is a plain table, give --input-format csv",
    ),
    _Format(
        rb"BZh[1-9]1AY|\xfd7zXZ\0",
        "compressed with bzip2 or xz",
        f"{_EXTRACTION_ADVICE}; or if it is R data, export it in R with write.csv()",
    ),
    _Format(rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar(?:  )?\0", "an archive", _EXTRACTION_ADVICE),
    _Format(rb"%PDF-", "a PDF document", "Copy its table into a spreadsheet, and save that as CSV"),
    _Format(rb"(?i)\s*+<(?:!doctype html|html)", "a web page", "Download the raw data file instead"),
    _Format(rb"\s*+[\[{]", "a JSON file", _describe_pandas_conversion("read_json"), (".json", ".jsonl")),
)


def reject_unsupported_format(content: bytes, extension: str, source_name: str) -> None:
    """If `content` is in an unsupported format, raise an `InputError` that names it and a conversion."""
    sample = content[:_SAMPLE_BYTES]
    for signature, description, conversion, extensions in _FORMATS:
        if (not extensions or extension in extensions) and re.match(signature, sample):
            raise InputError(f"{source_name} is {description}, which satreduce does not read. {conversion}.")
