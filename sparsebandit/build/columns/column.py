"""A typed column and the features of its values: categories, numbers, dates, text and sequences."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

Codes = NDArray[np.int32]
Floats = NDArray[np.float64]

_WAVES = 5  # the fastest has three peaks across the range
_FIRST_WEIGHT = 1.5  # two fifths of the slowest wave are constant, and the rest weighs as a category does
_DECAY = 0.3  # of the prior variance, from one wave to the next
_KNOTS = 24  # for what the waves miss
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"  # in these scripts each character is a word here


@dataclass(eq=False)
class Block:
    """Features of a variable's levels, whose coefficients share a prior variance."""

    values: Any
    """A row for each level. It is kept as a float32 CSR array."""
    weight: float
    """Its prior variance, beside 1 for the main block of an ordinary column."""
    frequency: int = 1
    """Above 1 for the faster waves along an ordered variable, which fade first when it matters little."""
    similarity: bool = False
    """Whether it holds outside knowledge of which levels are alike, which may or may not help."""
    interacts: bool = True
    """Whether it takes part in interactions, or only has a main effect."""

    def __post_init__(self) -> None:
        self.values = sparse.csr_array(self.values, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Variable:
    """One thing that varies between rows: a column, or one position of a short sequence."""

    name: str
    codes: Codes
    """Each row's level."""
    blocks: list[Block]
    ordered: bool = False

    @property
    def n_levels(self) -> int:
        return int(self.blocks[0].values.shape[0])


@dataclass(frozen=True, eq=False)
class Column(ABC):
    """`levels` are the distinct values in ascending order, so that nothing depends on the order of rows."""

    name: str
    codes: Codes
    levels: NDArray[Any]

    def is_blank(self, codes: Codes) -> NDArray[np.bool_]:
        """A blank is the last level among numbers, and the first among texts."""
        if self.levels.dtype.kind == "f":
            return np.asarray((codes == len(self.levels) - 1) & np.isnan(self.levels[-1]))
        return np.asarray((codes == 0) & (not self.levels[0]))

    @abstractmethod
    def describe(self) -> str:
        """How the column was understood, for people."""

    def summary(self) -> str:
        """The same, with the number of blanks."""
        blanks = self.is_blank(self.codes).sum()
        return f"{self.describe()}; {blanks:,} blank" if blanks else self.describe()

    def blocks(self) -> list[Block]:
        """What tells its levels apart. With none, each level has an effect of its own."""
        return []

    def variables(self) -> list[Variable]:
        """The features. They may be slow to make, and are not asked for when the basis is in the cache."""
        blocks = self.blocks() or [category_block(len(self.levels))]
        return [Variable(self.name, self.codes, blocks, ordered=isinstance(self, Numbers))]

    def recipe(self) -> str:
        """All that the features depend on besides the levels, for the cache's key."""
        return type(self).__name__


class Categories(Column):
    """Labels with no order, or yes and no. A blank is a category like any other."""

    def describe(self) -> str:
        if set(self.levels[:4].tolist()) - {""} == {"no", "yes"}:
            return "yes or no"
        return f"categories, {int((self.levels != '').sum()):,}"


@dataclass(frozen=True, eq=False)
class Numbers(Column):
    """Numbers on any scale. The last level is NaN if some cells are blank."""

    labels: tuple[str, ...] = ()
    """The words that the numbers stand for, if they are the ranks of ordered levels such as low and high."""

    @classmethod
    def of(cls, name: str, values: Floats, labels: tuple[str, ...] = ()) -> Self:
        # NaN sorts slowly, and adding 0 makes -0 equal to 0.
        levels, codes = np.unique(np.nan_to_num(values + 0.0, nan=np.inf), return_inverse=True)
        return cls(name, codes.astype(np.int32), np.where(levels == np.inf, np.nan, levels), labels)

    @property
    def _values(self) -> Floats:
        return self.levels[~np.isnan(self.levels)]

    def describe(self) -> str:
        if self.labels:
            return f"ordered levels, {' < '.join(self.labels)}"
        values = self._values
        scale = ", on a log scale" if _is_logarithmic(values) else ""
        return f"numbers, {len(values):,} values from {values[0]:g} to {values[-1]:g}{scale}"

    def spelled(self, level: int) -> str:
        digits = 6 if abs(self.levels[level]) < 1e5 else 12
        return self.labels[level] if self.labels else f"{self.levels[level]:.{digits}g}"

    def blocks(self) -> list[Block]:
        """A wave is a cosine and a sine, so that every position is equally uncertain. Polynomials are most
        uncertain at the ends, and would draw the picks to the corners of the design."""
        values = self._values
        blanks = len(self.levels) - len(values)
        blocks = [Block(np.isnan(self.levels)[:, None], 0.5)] if blanks else []
        if len(values) == 2:
            blocks.append(Block([[-1.0], [1.0], [0.0]][: len(self.levels)], 0.5))
        if len(values) <= 2:
            return blocks
        # Halfway between value and rank, so that a far outlier does not squeeze the rest.
        scaled = _unit_range(np.log(values) if _is_logarithmic(values) else values)
        positions = (scaled + np.linspace(0, 1, len(values))) / 2
        for frequency in range(1, min(_WAVES, (len(values) + 1) // 2) + 1):
            angles = np.pi * frequency * positions
            wave = np.column_stack([np.cos(angles), np.sin(angles)]).round(9)
            wave = np.pad(wave, ((0, blanks), (0, 0)), mode="mean")
            blocks.append(Block(wave, _FIRST_WEIGHT * _DECAY ** (frequency - 1), frequency))
        if len(values) > 2 * _WAVES:
            hats = _hats(positions, min(_KNOTS, len(values)))
            hats.resize((len(self.levels), hats.shape[1]))
            blocks.append(Block(hats, blocks[-1].weight, _WAVES + 1))
        return blocks


class Dates(Numbers):
    """`levels` are seconds since 1970. Dates that are near each other are alike, as numbers are."""

    def describe(self) -> str:
        return f"dates, from {self.spelled(0)} to {self.spelled(len(self._values) - 1)}"

    def spelled(self, level: int) -> str:
        return str(np.datetime64(int(self.levels[level] // 86_400), "D"))


class Text(Column):
    """Free text or lists of tags. Case, punctuation and the order of words play no part."""

    @cached_property
    def words(self) -> tuple[Any, sparse.csr_array]:
        """Those that two rows or more share, as Arrow text, and how often each level has each."""
        texts = pa.array(self.levels, pa.large_string())
        if not pc.all(pc.string_is_ascii(texts)).as_py():
            texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), _UNSPACED, r" \1 ")
        spaced = pc.replace_substring_regex(pc.utf8_lower(texts), r"[^\p{L}\p{M}\p{N} ]+", " ")
        lists = pc.split_pattern(spaced, " ")
        words, levels = pc.list_flatten(lists), pc.list_parent_indices(lists)
        filled = pc.not_equal(words, "")
        words, levels = pc.dictionary_encode(words.filter(filled)), levels.filter(filled).to_numpy()
        entries = np.ones(len(levels), np.float32), (levels, words.indices.to_numpy())
        counts = sparse.csr_array(entries, (len(self.levels), len(words.dictionary)))
        holders = np.bincount(self.codes, minlength=len(self.levels)) @ counts.sign()
        return words.dictionary.filter(holders > 1), counts[:, np.flatnonzero(holders > 1)]

    def describe(self) -> str:
        return f"text, {len(self.words[0]):,} words that recur"

    def blocks(self) -> list[Block]:
        return [Block(words, 1.0, interacts=False) for words in at_unit_variance(tf_idf(self.words[1]))]


def _unit_range(values: Floats) -> Floats:
    values = values / np.abs(values).max()  # so that the range cannot overflow
    return (values - values[0]) / (values[-1] - values[0])


def _is_logarithmic(values: Floats) -> bool:
    """Whether the values span a factor of ten, and their logarithms are the more evenly spaced."""
    if len(values) < 3 or values[0] <= 0 or values[-1] / 10 < values[0]:
        return False
    even = np.linspace(0, 1, len(values))
    return bool(np.abs(_unit_range(np.log(values)) - even).sum() < np.abs(_unit_range(values) - even).sum())


def _hats(positions: Floats, knots: int) -> sparse.csr_array:
    """The weights that interpolate between the two nearest of evenly spaced knots."""
    left = np.minimum((positions * (knots - 1)).astype(int), knots - 2)
    share = positions * (knots - 1) - left
    weights, columns = np.column_stack([1 - share, share]), np.column_stack([left, left + 1])
    return sparse.csr_array((weights.ravel(), columns.ravel(), 2 * np.arange(len(positions) + 1)))


def category_block(n_levels: int) -> Block:
    """An effect for each level. Two levels need only one feature, their difference."""
    return Block([[-1.0], [1.0]], 0.5) if n_levels == 2 else Block(one_hot(range(n_levels)), 1.0)


def one_hot(labels: Sequence[int] | NDArray[Any]) -> sparse.csr_array:
    """A row for each label, with a 1 in the column of its rank among the distinct labels."""
    ranks = np.unique(labels, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(ranks), np.float32), ranks, np.arange(len(ranks) + 1)))


def tf_idf(counts: Any) -> sparse.csr_array:
    """Counts with frequent words damped, in rows of length 1, so that a long text is no louder."""
    weighted = sparse.csr_array(counts, dtype=np.float32, copy=True)
    holders = np.bincount(weighted.indices, minlength=weighted.shape[1])
    weighted.data *= (1 + np.log((1 + weighted.shape[0]) / (1 + holders)))[weighted.indices]
    lengths = np.sqrt(weighted.power(2).sum(axis=1))
    weighted.data /= np.repeat(np.maximum(lengths, 1e-30), np.diff(weighted.indptr))
    return weighted


def at_unit_variance(*matrices: sparse.csr_array) -> list[sparse.csr_array]:
    """Those whose rows differ, each scaled so that the variances of its columns sum to 1."""
    scaled = []
    for values in matrices:
        means = np.asarray(values.mean(axis=0, dtype=np.float64))
        variance = np.square(values.data, dtype=np.float64).sum() / values.shape[0] - means @ means
        if variance > 1e-9:
            scaled.append(values / np.sqrt(variance))
    return scaled


def principal_components(values: Any, count: int, rows: NDArray[Any] | None = None) -> NDArray[np.float32]:
    """The rows' coordinates along about the `count` directions in which the given `rows` vary most.

    `values` are dense or sparse. By default the directions come from a sample of them.
    """
    n, width = values.shape
    sample = values[:: max(1, n // 20_000)] if rows is None else values[rows]
    means = np.asarray(sample.mean(axis=0), dtype=np.float32)
    # Subspace iteration on the centred matrix, which is never formed.
    directions = np.random.default_rng(0).standard_normal((width, min(count + 8, width, n)), np.float32)
    for _ in range(4):
        scores = sample @ directions - means @ directions
        directions = np.linalg.qr(sample.T @ scores)[0]
    _, spreads, turn = np.linalg.svd(sample @ directions - means @ directions, full_matrices=False)
    directions = directions @ turn[: min(count, int((spreads > 1e-4 * max(spreads[0], 0.1)).sum()))].T
    return np.asarray(values @ directions - means @ directions)


AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
_MOST_POSITIONS = 24  # with more that vary, their pairs are too many to be features

# Hydropathy (Kyte and Doolittle 1982), volume in cubic ångströms (Zamyatnin 1972), and charge at pH 7.
_PROPERTIES = {
    "A": (1.8, 88.6, 0), "C": (2.5, 108.5, 0), "D": (-3.5, 111.1, -1), "E": (-3.5, 138.4, -1),
    "F": (2.8, 189.9, 0), "G": (-0.4, 60.1, 0), "H": (-3.2, 153.2, 0), "I": (4.5, 166.7, 0),
    "K": (-3.9, 168.6, 1), "L": (3.8, 166.7, 0), "M": (1.9, 162.9, 0), "N": (-3.5, 114.1, 0),
    "P": (-1.6, 112.7, 0), "Q": (-3.5, 143.8, 0), "R": (-4.5, 173.4, 1), "S": (-0.8, 89.0, 0),
    "T": (-0.7, 116.1, 0), "V": (4.2, 140.0, 0), "W": (-0.9, 227.8, 0), "Y": (-1.3, 193.6, 0),
}  # fmt: skip
_FAMILIES = ("AGS", "CILMV", "FWY", "DE", "HKR", "NQT")  # of chemically similar amino acids
_FAMILY = np.array(
    [ord(next((f for f in _FAMILIES if chr(c) in f), chr(c))[0]) for c in range(256)], np.uint8
)


def _properties(letters: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Standardised over the twenty amino acids, to a total variance of 1. Other letters are average."""
    table = np.array(list(_PROPERTIES.values()))
    by_letter = np.zeros((256, table.shape[1]))
    by_letter[list(map(ord, _PROPERTIES))] = (table - table.mean(axis=0)) / table.std(axis=0)
    return by_letter[letters] / np.sqrt(table.shape[1])


class Sequences(Column):
    """`levels` are bytes in upper case. A blank cell is a sequence of letters that match no others."""

    @cached_property
    def _letters(self) -> NDArray[np.uint8]:
        return self.levels.view(np.uint8).reshape(len(self.levels), -1)

    @cached_property
    def _varying(self) -> NDArray[np.intp]:
        filled = self._letters[self.levels != b""]
        return np.flatnonzero((filled != filled[0]).any(axis=0))

    @cached_property
    def _is_protein(self) -> bool:
        used = set(map(chr, np.flatnonzero(np.bincount(self._letters.ravel()))))
        return len(used & set(AMINO_ACIDS) - set("ACGTN")) > 1

    @property
    def length(self) -> int:
        return int(self.levels.itemsize)

    def position_codes(self) -> Iterator[NDArray[np.uint8]]:
        """Each row's letter, for each position that varies."""
        return (self._letters[:, position][self.codes] for position in self._varying)

    def describe(self) -> str:
        if self.length == 1:
            return f"amino acids, {len(self.levels)}"
        kind = "amino acids" if self._is_protein else "letters"
        return f"sequences of {self.length:,} {kind}, which vary at {len(self._varying):,} positions"

    def variables(self) -> list[Variable]:
        if len(self._varying) > _MOST_POSITIONS:
            return super().variables()
        return [self._position(int(position)) for position in self._varying]

    def _position(self, position: int) -> Variable:
        letters, codes = np.unique(self._letters[:, position], return_inverse=True)
        blocks = [category_block(len(letters))]
        if self._is_protein and len(letters) > 4:
            blocks.append(Block(one_hot(_FAMILY[letters]), 0.5, similarity=True))
            blocks.append(Block(_properties(letters), 0.5, similarity=True))
        name = self.name if self.length == 1 else f"{self.name} {position + 1}"
        return Variable(name, codes.astype(np.int32)[self.codes], blocks)

    def blocks(self) -> list[Block]:
        """Long sequences are described by how they differ from the consensus, which keeps them sparse."""
        consensus = np.array([np.bincount(letters).argmax() for letters in self._letters.T], dtype=np.uint8)
        rows, positions = np.nonzero((self._letters != consensus) & (self._letters != 0))
        letters = self._letters[rows, positions]
        entries = np.ones(len(rows), np.float32), (rows, np.arange(len(rows)))
        gather = sparse.csr_array(entries, (len(self.levels), len(rows)))
        plain = gather @ one_hot(positions * 256 + letters), gather @ one_hot(positions)
        blocks = [Block(values, 1.0) for values in at_unit_variance(*plain)]
        if self._is_protein:
            similar = gather @ one_hot(positions * 256 + _FAMILY[letters]), gather @ one_hot(letters)
            blocks += [Block(values, 0.5, similarity=True) for values in at_unit_variance(*similar)]
        return blocks
