"""TfIdfVectorizer, which counts n-grams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import STRING
from onnxstep.tensors.values import Tensor, describe

Gram = tuple[str | int, ...]


@op("TfIdfVectorizer", since=9)
@dataclass(kw_only=True)
class TfIdfVectorizer:
    mode: Literal["TF", "IDF", "TFIDF"]
    min_gram_length: int
    max_gram_length: int
    max_skip_count: int
    ngram_counts: Sequence[int]
    ngram_indexes: Sequence[int]
    pool_int64s: Sequence[int] = ()
    pool_strings: Sequence[str] = ()
    weights: Sequence[float] = ()

    @cached_property
    def places(self) -> dict[Gram, int]:
        """Each n-gram's place among those of the pool."""
        if self.pool_strings and self.pool_int64s:
            raise KernelError("only one of 'pool_strings' and 'pool_int64s' may be set")
        pool = self.pool_strings or self.pool_int64s
        grams: list[Gram] = []
        for length, (start, end) in enumerate(pairwise([*self.ngram_counts, len(pool)]), 1):
            if not 0 <= start <= end <= len(pool) or (end - start) % length:
                raise KernelError(f"'ngram_counts' doesn't divide the pool into {length}-grams")
            grams += [tuple(pool[at : at + length]) for at in range(start, end, length)]
        if len(self.ngram_indexes) != len(grams) or min(self.ngram_indexes, default=0) < 0:
            raise KernelError(
                f"'ngram_indexes' must hold a column for each of {len(grams)} n-grams"
            )
        if len(self.weights) not in (0, len(grams)):
            raise KernelError(f"it has {len(self.weights)} weights for {len(grams)} n-grams")
        places = {gram: place for place, gram in enumerate(grams)}
        if len(places) < len(grams):
            raise KernelError("its pool holds an n-gram twice")
        return places

    def __call__(self, x: Tensor, /) -> Tensor:
        self._check(x)
        places, columns = self.places, np.array(self.ngram_indexes, np.int64)
        weights = np.array(self.weights, np.float32)
        rows = np.atleast_2d(x).tolist()
        y = memory.full((len(rows), int(columns.max(initial=-1)) + 1), 0, np.float32)
        for target, row in zip(y, rows, strict=True):
            hits = [places[gram] for gram in self._grams(row) if gram in places]
            found, counts = np.unique(np.array(hits, np.int64), return_counts=True)
            values = np.minimum(counts, 1) if self.mode == "IDF" else counts
            weighted = self.mode != "TF" and weights.size
            np.add.at(target, columns[found], values * weights[found] if weighted else values)
        return y if x.ndim == 2 else y[0]

    def _check(self, x: Tensor) -> None:
        if x.ndim not in (1, 2):
            raise KernelError(f"its input must have one or two axes, but is {describe(x)}")
        if self.pool_int64s if x.dtype == STRING else self.pool_strings:
            raise KernelError("its input and its pool must both be strings or both integers")
        if not 1 <= self.min_gram_length <= self.max_gram_length or self.max_skip_count < 0:
            raise KernelError(
                "it needs 1 ≤ min_gram_length ≤ max_gram_length, and no negative skip"
            )

    def _grams(self, row: list[str | int]) -> Iterator[Gram]:
        longest = min(self.max_gram_length, len(self.ngram_counts))
        for length in range(self.min_gram_length, longest + 1):
            # Skipping makes no other 1-grams.
            skips = min(self.max_skip_count, len(row)) if length > 1 else 0
            for stride in range(1, skips + 2):
                yield from zip(*(row[i * stride :] for i in range(length)), strict=False)
