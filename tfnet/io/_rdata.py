"""R's serialised objects as Python values: rdata, made quick on long text vectors and tolerant of code."""

from __future__ import annotations

import bz2
import gzip
import lzma
import struct
import warnings
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from rdata.conversion import SimpleConverter
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RData, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

from tfnet.errors import TfnetError

MAX_BYTES = 8 * 2**30
_OPENERS: dict[bytes, Callable[..., IO[bytes] | gzip.GzipFile]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}
_CODE = {RObjectType.CLO, RObjectType.LANG, RObjectType.BCODE, RObjectType.EXTPTR, RObjectType.EXPR}
_TEXT, _RAW, _BYTECODE = RObjectType.STR.value, RObjectType.RAW.value, RObjectType.BCODE.value
_MARKERS = (250, 252)  # the base namespace and the unbound value
_CALLS_WITH_ATTRIBUTES = (RObjectType.ATTRLANG.value, RObjectType.ATTRLIST.value)
_CALLS = (RObjectType.LANG.value, RObjectType.LIST.value, *_CALLS_WITH_ATTRIBUTES)
_HAS_ATTRIBUTES = 0x200
_NULL_SLOT = b"\x01NULL\x01"


class _Parser(ParserXDR):
    """Reads a text vector in one loop, where rdata makes two objects of each string, and skips what is not data."""

    def __init__(self, data: bytes, start: int) -> None:
        super().__init__(data, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)  # type: ignore[arg-type]
        self.data = data
        self.file.seek(start)

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: int | None = None
    ) -> RObject:
        kind = self.data[self.file.tell() + 3]
        if kind not in (_TEXT, _RAW, _BYTECODE, *_MARKERS):
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        flags, value = self.parse_int(), None
        reference_list = [] if reference_list is None else reference_list
        if kind == _TEXT:
            value = self._strings(self.parse_int())
        elif kind == _RAW:
            self.file.read(self.parse_int())
        elif kind == _BYTECODE:
            self.parse_int()
            self._skip_bytecode(_BYTECODE, reference_list)
        attributes = self.parse_R_object(reference_list) if flags & _HAS_ATTRIBUTES else None
        info = RObjectInfo(RObjectType.STR if kind == _TEXT else RObjectType.NILVALUE, False, False, False, 0, 0)
        return RObject(info, value, attributes)

    def _skip_bytecode(self, kind: int, references: list[RObject]) -> None:
        """Step over a compiled function, as in a fitted DESeqDataSet. rdata loses its place in some."""
        if kind == RObjectType.BCREPREF.value:
            self.parse_int()
            return
        if kind == RObjectType.BCREPDEF.value:
            _, kind = self.parse_int(), self.parse_int()
        if kind in _CALLS_WITH_ATTRIBUTES:
            self.parse_R_object(references)
        self.parse_R_object(references)
        parts = self.parse_int() if kind == _BYTECODE else 2 if kind in _CALLS else 0
        for _ in range(parts):
            self._skip_bytecode(self.parse_int(), references)

    def _strings(self, count: int) -> np.ndarray:
        data, at, header, latin1 = self.data, self.file.tell(), struct.Struct(">ii").unpack_from, CharFlags.LATIN1 << 12
        strings: list[str | None] = []
        for _ in range(count):
            flags, length = header(data, at)
            at += 8
            if length < 0:
                strings.append(None)
            else:
                strings.append(data[at : at + length].decode("latin-1" if flags & latin1 else "utf-8", "replace"))
                at += length
        self.file.seek(at)
        return np.array(strings, dtype=object)


class _Converter(SimpleConverter):
    """Keeps the data of an object and skips its functions, which rdata cannot always convert."""

    def _convert_next(self, data: RData | RObject) -> Any:
        if isinstance(data, RData):
            data = data.object
        kind = data.info.type
        if kind in _CODE or (kind is RObjectType.SYM and data.value.value == _NULL_SLOT):
            return None
        if kind is RObjectType.PROM:
            return self._convert_next(data.value[0])
        if kind is RObjectType.STR and isinstance(data.value, np.ndarray):
            return data.value
        if kind is RObjectType.ENV:
            return self._environment(data)
        return super()._convert_next(data)

    def _environment(self, environment: RObject) -> dict[str, Any]:
        # An environment may hold itself, so it is registered before it is filled.
        if id(environment) not in self.references:
            contents: dict[str, Any] = {}
            self.references[id(environment)] = contents
            buckets = self._convert_next(environment.value.hash_table) or []
            for bucket in [self._convert_next(environment.value.frame), *buckets]:
                contents.update(bucket or {})
        return self.references[id(environment)]


def _factor(codes: Any, attributes: Mapping[str, Any]) -> pd.Categorical:
    levels = pd.Categorical(attributes["levels"], categories=pd.Index(attributes["levels"]).dropna())
    return levels.take(np.ma.filled(getattr(codes, "values", codes), 0).astype(int) - 1, allow_fill=True)


def quiet_floats(values: np.ndarray) -> np.ndarray:
    """A copy as floats with plain NaN. R's NA is a signalling NaN, at which NumPy warns in every later sum."""
    floats = np.array(np.ma.getdata(values), dtype=float, order="C")
    floats[np.isnan(floats) | np.ma.getmaskarray(values)] = np.nan
    return floats


def frame(columns: Mapping[str, Any] | None, index: pd.Index) -> pd.DataFrame:
    """A table of the plain columns of an R list. Whole numbers and flags with gaps become floats."""
    kept = {}
    for name, column in columns.items() if isinstance(columns, Mapping) else ():
        if np.ma.is_masked(column) or (isinstance(column, np.ndarray) and column.dtype.kind == "f"):
            column = quiet_floats(column)
        if getattr(column, "shape", None) == index.shape:
            kept[str(name)] = column if isinstance(column, pd.Categorical) else np.asarray(column)
    return pd.DataFrame(kept, index=index)


def _data_frame(columns: Any, attributes: Mapping[str, Any]) -> pd.DataFrame:
    names = attributes["row.names"]
    # R stores the row names 1, 2, ..., n as (NA, -n).
    return frame(columns, pd.RangeIndex(1, abs(names[1]) + 1) if np.ma.is_masked(names) else pd.Index(names))


def _parse(data: bytes) -> RData:
    start = data.find(b"X\n", 0, 7)
    return _Parser(data, start + 2).parse_all() if start >= 0 else parse_data(data)


def load(path: Path) -> dict[str, Any]:
    """The objects of an .rda file by name, or that of an .rds file under the file's stem."""
    try:
        with path.open("rb") as stream:
            opener = _OPENERS.get(stream.read(2), open)
        with opener(path, "rb") as unpacked:
            data = bytearray()
            while len(data) <= MAX_BYTES and (block := unpacked.read(2**24)):
                data += block
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise TfnetError(f"Cannot read {path}: {error}. Check the path, or copy the file again.") from error
    if len(data) > MAX_BYTES:
        raise TfnetError(f"{path} unpacks to over {MAX_BYTES / 2**30:g} GiB. Save only the experiment, with saveRDS.")
    converter = _Converter({"data.frame": _data_frame, "factor": _factor}, default_encoding="utf-8")
    try:
        with warnings.catch_warnings(action="ignore"):  # one for every R class without a Python twin
            objects = converter.convert(_parse(bytes(data)))
    except Exception as error:  # a parser meets damaged bytes with errors of every kind
        raise TfnetError(
            f"{path} is not a whole R data file, or holds an object that only R can read ({error}). "
            "Save the experiment again, alone, with saveRDS."
        ) from error
    return dict(objects or {}) if data.startswith(b"RD") else {path.stem: objects}
