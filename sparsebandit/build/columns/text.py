"""Free text and lists of tags, as the words that they hold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from sparsebandit.build.columns.categories import category_block
from sparsebandit.build.columns.column import Column, Variable, block, total_variance

_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"  # in these scripts each character is a word here


def tf_idf(counts: Any) -> sparse.csr_array:
    """Counts with frequent words damped, in rows of length 1, so that a long text is no louder."""
    weighted = sparse.csr_array(counts, dtype=np.float32, copy=True)
    holders = np.bincount(weighted.indices, minlength=weighted.shape[1])
    weighted.data *= (1 + np.log((1 + weighted.shape[0]) / (1 + holders)))[weighted.indices]
    lengths = np.sqrt(weighted.power(2).sum(axis=1))
    weighted.data /= np.repeat(np.maximum(lengths, 1e-30), np.diff(weighted.indptr))
    return weighted


@dataclass(frozen=True, eq=False)
class Text(Column):
    """Case, punctuation and the order of words play no part. A blank is a text with no words."""

    @property
    def counts(self) -> sparse.csr_array:
        """A row for each level, and a column for each word that two rows or more share."""
        return self._counted[0]

    def word(self, column: int) -> str:
        return str(self._counted[1][column].as_py())

    @cached_property
    def _counted(self) -> tuple[sparse.csr_array, Any]:
        texts = pa.array(self.levels, pa.large_string())
        if not pc.all(pc.string_is_ascii(texts)).as_py():
            texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), _UNSPACED, r" \1 ")
        spaced = pc.replace_substring_regex(pc.utf8_lower(texts), r"[^\p{L}\p{M}\p{N} ]+", " ")
        lists = pc.split_pattern(spaced, " ")
        words, levels = pc.list_flatten(lists), pc.list_parent_indices(lists)
        filled = pc.not_equal(words, "")
        words, levels = pc.dictionary_encode(words.filter(filled)), levels.filter(filled).to_numpy()
        counts = sparse.csr_array(
            (np.ones(len(levels), np.float32), (levels, words.indices.to_numpy())),
            (len(self.levels), len(words.dictionary)),
        )
        holders = np.bincount(self.codes, minlength=len(self.levels)) @ counts.sign()
        return counts[:, np.flatnonzero(holders > 1)], words.dictionary.filter(holders > 1)

    def describe(self) -> str:
        return f"text, {self.counts.shape[1]:,} words that recur"

    def variables(self) -> list[Variable]:
        words = tf_idf(self.counts)
        if (variance := total_variance(words)) < 1e-9:
            return [Variable(self.name, self.codes, [category_block(len(self.levels))])]
        return [Variable(self.name, self.codes, [block(words / np.sqrt(variance), 1.0, interacts=False)])]
