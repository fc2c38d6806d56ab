"""Refusing bad counts and settings before any work starts."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

from broadsheet import limits
from broadsheet.errors import BroadsheetError

# Outside this range the sampler's float32 weights would underflow or overflow.
SMALLEST_PRIOR, LARGEST_PRIOR = 1e-6, 1e6


def checked_counts(counts: Any) -> sparse.csr_array:
    """Documents by words, as int32 CSR with sorted, distinct entries. The input is not changed."""
    advice = "Give a matrix of documents by words, such as WordCounter's."
    try:
        matrix = sparse.csr_array(counts if sparse.issparse(counts) else np.asarray(counts, float))
        matrix.check_format()
    except (TypeError, ValueError) as error:
        raise BroadsheetError(f"The counts cannot be read: {error}. {advice}") from None
    if matrix.ndim != 2:
        raise BroadsheetError(f"The counts have {matrix.ndim} dimension. {advice}")
    values = matrix.data
    wrong = values < 0
    if values.dtype.kind not in "biu":
        wrong |= ~np.isfinite(values) | (values != np.floor(values))
    if wrong.any():
        entry = int(wrong.argmax())
        row = np.searchsorted(matrix.indptr, entry, side="right") - 1
        raise BroadsheetError(
            f"Document {row} has a count of {values[entry]}. Counts are whole numbers from 0 up: "
            "give raw counts, not tf-idf or shares."
        )
    if values.sum(dtype=np.float64) > limits.MAX_TOKENS:
        raise BroadsheetError(f"The corpus has over {limits.MAX_TOKENS:,} tokens. Use a sample.")
    parts = (part.astype(np.int32, copy=False) for part in (values, matrix.indices, matrix.indptr))
    matrix = sparse.csr_array(tuple(parts), shape=matrix.shape)
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    most = limits.MAX_TOKENS_OF_ONE_WORD_OR_TEXT
    if matrix.data.sum() > most and max(matrix.sum(axis=0).max(), matrix.sum(axis=1).max()) > most:
        raise BroadsheetError(
            f"One word or document has over {most:,} tokens. Drop stop words, or split the text."
        )
    return matrix


def check_whole(name: str, value: Any, least: int, most: float = np.inf) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"from {least} up" if most == np.inf else f"from {least} to {most:,}"
        raise BroadsheetError(f"{name} is {value!r}. Use a whole number {span}.")


def check_number(name: str, value: Any, least: float, most: float) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise BroadsheetError(f"{name} is {value!r}. Use a number from {least:g} to {most:g}.")
