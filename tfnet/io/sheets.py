"""Sample sheets: matched to samples by name, or built from the names."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, TfnetWarning, examples
from tfnet.io.assembly import annotation_frame
from tfnet.io.headers import names_samples

_ALIGNMENT = re.compile(
    r"([._-]?(Aligned|sortedByCoord|out|sorted|sort|dedup|markdup|accepted_hits))*\.(bam|sam|cram|cel)(\.gz)?$", re.I
)
_TIME_IN_NAME = r"(?:t|T|d|D|[dD]ay[ _]?)?-?\d+(?:[.,]\d+)?(?: ?[A-Za-z]+)?"


def without_alignment_path(name: str) -> str:
    """``wt_0h`` for ``star/wt_0h.sorted.bam`` or ``wt_0h/Aligned.out.bam``, as featureCounts names its columns."""
    if not _ALIGNMENT.search(name):
        return name
    return re.split(r"[/\\]", _ALIGNMENT.sub("", name).rstrip("/\\"))[-1]


def _loosely(name: str) -> str:
    """A name without what R's `make.names` and spreadsheets change in it."""
    name = re.sub(r"[\W_]", ".", without_alignment_path(name).casefold())
    return re.sub(r"^x?0+(?=\d+$)|^x(?=[\d.])", "", name)


def match_names(names: Sequence[str], keys: Sequence[str]) -> np.ndarray:
    """For each name its position in `keys`, or -1. A loose spelling counts only if it is unique on both sides."""
    found = np.full(len(names), -1)
    spellings: tuple[Callable[[str], str], ...] = (str, without_alignment_path, _loosely)
    for spell in spellings:
        taken = set(found.tolist())
        left = {index: spell(names[index]) for index in np.flatnonzero(found < 0).tolist()}
        free = {position: spell(key) for position, key in enumerate(keys) if key and position not in taken}
        uses = Counter([*left.values(), *free.values()])
        where = {key: position for position, key in free.items() if spell is str or uses[key] == 2}
        found[list(left)] = [where.get(name, -1) for name in left.values()]
    return found


class SampleSheet:
    """Facts about samples. The column that names the samples is the one that matches the data best."""

    def __init__(self, frame: pd.DataFrame, name: str, as_written: pd.DataFrame | None = None) -> None:
        """`as_written` is `frame` before its numbers were converted, in which sample ``1.10`` is not ``1.1``."""
        if not isinstance(frame.index, pd.RangeIndex):
            frame = frame.reset_index(allow_duplicates=True, names=None if any(frame.index.names) else "")
        if frame.empty:
            raise TfnetError(f"{name} is empty.")
        self.name = name
        self._frame = frame
        self._keys = [
            ["" if pd.isna(cell) else str(cell).strip() for cell in cells.astype(object)]
            for _, cells in (frame if as_written is None else as_written).items()
        ]

    def _best_match(self, names: Sequence[str]) -> tuple[int, np.ndarray]:
        matches = [match_names(names, keys) for keys in self._keys]
        merit = [
            ((rows >= 0).sum(), len(set(keys)), names_samples(str(column)))
            for rows, keys, column in zip(matches, self._keys, self._frame.columns, strict=True)
        ]
        column = max(range(len(merit)), key=merit.__getitem__)
        return column, matches[column]

    def lists(self, names: Sequence[str]) -> np.ndarray:
        """Which of the names are samples of this sheet."""
        return self._best_match(names)[1] >= 0

    def mismatch(self, found: str) -> TfnetError:
        """The error for a sheet that names no sample; `found` shows the names in the data."""
        return TfnetError(
            f"The sample sheet does not match the data: {self.name} names {examples(self._best_keys(), 3)}, but "
            f"{found}. Samples are matched by name, so one column of the sheet must spell them as the data do."
        )

    def _best_keys(self) -> list[str]:
        return self._keys[self._best_match([])[0]]

    def attach(self, adata: AnnData, source: str, subset: bool) -> AnnData:
        """`adata` with this sheet in `obs`."""
        column, rows = self._best_match(list(adata.obs_names))
        keys = pd.Index(self._keys[column], dtype=object)
        if (rows < 0).all():
            raise self.mismatch(f"the samples of {source} are {examples(adata.obs_names, 3)}")
        repeated = keys[keys.duplicated() & keys.isin(keys[rows[rows >= 0]])].unique()
        if len(repeated):
            raise TfnetError(f"{self.name} has duplicate sample names: {examples(repeated)}. Give each sample one row.")
        absent = [key for key in keys.delete(rows[rows >= 0]) if key]
        if (rows < 0).any():
            if not subset:
                spare = f" The sheet also lists {examples(absent)}, which {source} lacks." if absent else ""
                raise TfnetError(
                    f"Samples of {source} are missing from the sample sheet {self.name}: "
                    f"{examples(adata.obs_names[rows < 0])}.{spare} Add them to the sheet, or leave them out with "
                    "subset=True. If they are facts about genes, name them in annotations=[...]."
                )
            adata, rows = adata[rows >= 0].copy(), rows[rows >= 0]
        if absent:
            message = f"{self.name} lists {len(absent)} samples that {source} lacks: {examples(absent)}."
            warnings.warn(message, TfnetWarning, stacklevel=3)

        # A spreadsheet drops the zero of sample 01, on either side; otherwise the sheet has the name that was meant.
        names = [
            max(ours, theirs, key=len) if ours.isdigit() and theirs.isdigit() else theirs
            for ours, theirs in zip(adata.obs_names, keys[rows], strict=True)
        ]
        key_name = str(self._frame.columns[column])
        only_names = not key_name or names_samples(key_name)
        kept = [index for index in range(self._frame.shape[1]) if index != column or not only_names]
        facts = annotation_frame(self._frame.iloc[rows, kept], names)
        adata.obs_names = facts.index
        adata.obs = pd.concat([facts, adata.obs.drop(columns=facts.columns, errors="ignore")], axis=1)
        return adata


def samples_from_names(names: Iterable[str] | pd.Series, pattern: str) -> pd.DataFrame:
    """Build a sample sheet from the samples' names.

    Parameters
    ----------
    names
        The names. A Series, such as ``adata.obs["title"]``, gives labels to parse, and its index names the samples.
    pattern
        Text with a ``{column}`` for each part to keep, and ``*`` for a part to skip; or a regular expression with
        named groups. It must cover the whole name.

    Returns
    -------
    One row per sample, to pass to :func:`tfnet.read` as `samples` or to join to ``adata.obs``.

    Examples
    --------
    >>> samples_from_names(["heat_shock_0h_r1", "heat_shock_30min_r1"], "{condition}_{time}_r{replicate}")
                          condition   time replicate
    heat_shock_0h_r1     heat_shock     0h         1
    heat_shock_30min_r1  heat_shock  30min         1
    """
    labels = [str(name) for name in names]
    lazy, greedy = _compile(pattern, ".+?"), _compile(pattern, ".+")
    matches = [lazy.fullmatch(label) for label in labels]
    if unmatched := [label for label, match in zip(labels, matches, strict=True) if not match]:
        raise TfnetError(
            f"The pattern {pattern!r} does not fit the names {examples(unmatched)}. It must cover the whole name, "
            "as '{condition}_{time}_{replicate}' covers 'wt_2h_1'; * skips a part."
        )
    parts = [match.groupdict() for match in matches if match]
    for label, one in zip(labels, parts, strict=True):
        if (other := greedy.fullmatch(label)) and other.groupdict() != one:
            raise TfnetError(
                f"The pattern {pattern!r} splits {label!r} in two ways: {one} and {other.groupdict()}. "
                "Add more of the fixed text, or use a regular expression with named groups."
            )
    index = names.index if isinstance(names, pd.Series) else pd.Index(labels, dtype=object)
    return pd.DataFrame(parts, index=index, columns=list(lazy.groupindex), dtype=object)


def _compile(pattern: str, anything: str) -> re.Pattern[str]:
    def translate(part: str) -> str:
        if re.fullmatch(r"\{\w+\}", part):
            return f"(?P<{part[1:-1]}>{_TIME_IN_NAME if part == '{time}' else anything})"
        return ".*?" if part in ("*", "{}") else re.escape(part)

    expression = pattern if "(?P<" in pattern else "".join(map(translate, re.split(r"(\{\w*\}|\*)", pattern)))
    try:
        compiled = re.compile(expression)
    except re.error as error:
        raise TfnetError(f"The pattern {pattern!r} is not valid: {error.msg}.") from None
    if not compiled.groupindex:
        raise TfnetError(f"The pattern {pattern!r} names no column. Write it like '{{condition}}_{{time}}'.")
    return compiled
