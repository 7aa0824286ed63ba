"""Every constant of the default model, with its reason. Rewards are in standard units throughout."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    # The variance that each part adds to a reward, before the rewards reweigh it. 0 switches a part off.
    spectrum: float = 0.7
    shared: float = 0.5
    degree: float = 0.08
    own: float = 0.18  # and as much for the noise: only repeats can tell the two apart
    level: float = 0.3  # of the constant
    hit_level: float = 0.02  # a freer constant would explain known hits, and say nothing of where others lie
    prior_mean: float = 0.5  # of its coefficient, over its square, so that rewards can overrule it
    table_own: float = 0.02  # a table's settings explain most of its results, and have variance 1

    graph_weights: float = 0.4  # the deviation of a graph's log weights: a policy's own picks misjudge them
    damping: float = 0.6  # an eigenvector is divided by its roughness to this power; 0.5 is a free field
    gap_at: int = 5  # the eigenvalue whose height sets the scale of roughness; the first few are erratic
    hub: int = 1024  # a neighbour shared with more nodes says nothing of any, and would slow every step

    hit_rate: float = 0.1  # hits are rare, so their level starts this far from a miss to a hit
    hit_scale: float = 0.4  # and their standard unit is this share of that gap
    hits_only: float = 0.15  # times the spectrum and degree: with no miss, only nearness to a hit is evidence
    most_grades: int = 10  # grades run to 5 or 10; rewards on a finer scale are measurements
    outlier_gap: float = 20.0  # in ranges of the other rewards; real heavy tails leave no such gap

    fewest: int = 8  # fewer rewards can fit no weights, nor a chance
    growth: float = 1.6  # refit when the rewards have grown by this factor, which keeps a step's cost level
    most_fitted: int = 256  # nodes: enough for a graph's few weights. A table's many get thrice as many
    most_exact: int = 2048  # of a table's rows; their covariance takes the square of this in memory
    fading_step: float = 0.25  # rewards fade in steps of this many half-lives, as each needs a refit

    # In deviations of the posterior.
    thompson: float = 0.2  # a few hundred tries among thousands of nodes repay little exploring
    upper_bound: float = 0.5  # UCB is deterministic, so it needs more than Thompson sampling
    opening: float = 12.0  # times as much at first: rewards from one place hide how good others may be
    opening_share: float = 0.4  # of the budget, over which that fades; and all exploration, at the end
    opening_nodes: int = 4096  # a sample of a large graph with dozens of nodes for each eigenvector
    usual_budget: int = 300  # for the length of the opening, where none is given
    own_bonus: float = 5.0  # for a node's own part; less settles too soon among near-equal nodes
    table_exploration: float = 6.0  # times as much: a table's best rows are seldom beside its first good ones


RECIPE = Recipe()
