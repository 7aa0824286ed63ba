"""Categories, which have no order, and yes or no."""

from dataclasses import dataclass

from sparsebandit.build.columns.column import Block, Column, Variable, block, one_hot


def category_block(n_levels: int) -> Block:
    """An effect for each level. Two levels need only one feature, their difference."""
    return block([[-1.0], [1.0]], 0.5) if n_levels == 2 else block(one_hot(range(n_levels)), 1.0)


@dataclass(frozen=True, eq=False)
class Categories(Column):
    """A blank is a category like any other."""

    def describe(self) -> str:
        if set(self.levels[:4].tolist()) - {""} == {"no", "yes"}:
            return "yes or no"
        return f"categories, {int((self.levels != '').sum()):,}"

    def variables(self) -> list[Variable]:
        return [Variable(self.name, self.codes, [category_block(len(self.levels))])]
