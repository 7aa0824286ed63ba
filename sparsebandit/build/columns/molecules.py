"""Molecules, written as SMILES. RDKit is imported only when a table has some."""

import re
from array import array
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from sparsebandit import progress
from sparsebandit.build.columns import column
from sparsebandit.build.columns.cells import Cells
from sparsebandit.build.columns.column import Block, Categories, Column
from sparsebandit.errors import InputError

_INSTALL = "Install RDKit with: pip install 'sparsebandit[molecules]'"
_FEW = 64  # up to this many are reagents: each is likely to be tried, so it gets an effect of its own
_BITS = 8192
_SMILES = re.compile(
    r"(?:\[[^\]\s]+\]|Br|Cl|[BCNOPSFIbcnops*])(?:\[[^\]\s]+\]|Br|Cl|[-BCNOPSFIbcnops*\d%()=#$:~/\\.])*"
)
_STRUCTURE = re.compile(r"[(=#\[]|[A-Za-z](\d)[A-Za-z].*\1")  # a branch, a bond or a closed ring


def look_like_smiles(texts: list[str]) -> bool:
    """Whether most are spelled as SMILES, and enough of those could be nothing else."""
    spelled = [text for text in texts if _SMILES.fullmatch(text.partition(" |")[0])]
    plainly = sum(_STRUCTURE.search(text) is not None for text in spelled)
    return len(spelled) > 0.7 * len(texts) and plainly >= 0.25 * len(texts)


def read_molecules(cells: Cells) -> Column:
    """One molecule has many SMILES, so each cell is respelled in the canonical way."""
    if find_spec("rdkit") is None:
        said = f"{cells.table.name}: {cells.table.label(cells.column)} holds SMILES"
        if len(cells.texts) > _FEW or cells.mostly_distinct:
            raise InputError(f"{said}, which cannot be read without RDKit. {_INSTALL}")
        progress.caution(f"{said}, which count as plain categories without RDKit. {_INSTALL}")
        return Categories(cells.name, cells.codes, cells.levels())
    canonical = _canonical(tuple(cells.texts.to_pylist()))
    cells.refuse(canonical.is_null(), "is not a valid SMILES. Correct it, or remove the row.")
    cells.respell(canonical)
    return Molecules(cells.name, cells.codes, cells.levels())


@lru_cache(maxsize=4)  # a library is read again for each batch, and parsing it takes longer than choosing
def _canonical(texts: tuple[str, ...]) -> Any:
    """Arrow text, which ends with a null at the first that is no molecule."""
    from rdkit import Chem, rdBase

    canonical: list[str | None] = []
    with rdBase.BlockLogs(), progress.bar("Reading molecules", len(texts), "molecule") as bar:
        for molecule in map(Chem.MolFromSmiles, texts):
            # RDKit takes whatever follows a space for the molecule's name, and would drop it.
            if molecule is None or molecule.HasProp("_Name"):
                return pa.array([*canonical, None], pa.string())
            canonical.append(Chem.MolToSmiles(molecule))
            bar.update()
    return pa.array(canonical, pa.string())


class Molecules(Column):
    """`levels` are canonical SMILES. A blank is a molecule with no atoms, as when there is no additive."""

    def describe(self) -> str:
        return f"molecules, {int((self.levels != '').sum()):,}"

    def recipe(self) -> str:
        import rdkit

        return f"Molecules with stereochemistry {rdkit.__version__}"

    def blocks(self) -> list[Block]:
        if len(self.levels) <= 2 or not (counts := column.at_unit_variance(*self._fingerprints())):
            return []
        few, both = len(self.levels) <= _FEW, sparse.hstack(counts, format="csr", dtype=np.float32)
        summary = column.principal_components(both, 8 if few else 4)
        summary /= np.sqrt(summary.var(axis=0).sum())
        main = [column.category_block(len(self.levels))] if few else [Block(each, 1.0) for each in counts]
        return [*main, Block(summary, 0.3, similarity=True, interacts=not few)]

    def _fingerprints(self) -> list[sparse.csr_array]:
        """Counts of atom pairs up to three bonds apart, and of the atoms' surroundings (Morgan, radius 2).

        Counts keep a molecule's size, which bits lose, and many properties are near sums over its parts.
        """
        from rdkit import Chem, rdBase
        from rdkit.Chem import rdFingerprintGenerator as generators

        makers: list[Any] = [
            generators.GetAtomPairGenerator(minDistance=1, maxDistance=3, fpSize=_BITS),
            generators.GetMorganGenerator(radius=2, fpSize=_BITS, includeChirality=True),
        ]
        parts = [(array("f"), array("i"), array("q", [0])) for _ in makers]
        with rdBase.BlockLogs(), progress.bar("Describing molecules", len(self.levels), "molecule") as bar:
            for molecule in map(Chem.MolFromSmiles, self.levels.tolist()):
                for maker, (counts, bits, ends) in zip(makers, parts, strict=True):
                    found = maker.GetCountFingerprint(molecule).GetNonzeroElements()
                    counts.extend(found.values())
                    bits.extend(found)
                    ends.append(len(bits))
                bar.update()
        return [sparse.csr_array(tuple(map(np.asarray, part)), (len(self.levels), _BITS)) for part in parts]
