"""Sequences of equal length: proteins, DNA, RNA, or strings of 0 and 1."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.build.columns.column import (
    Block,
    Column,
    Variable,
    at_unit_variance,
    category_block,
    one_hot,
)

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
