"""Finding the row with the best score."""

from sparsebandit.bandit.search.features import Features
from sparsebandit.bandit.search.query import Field, Query
from sparsebandit.bandit.search.search import Search

__all__ = ["Features", "Field", "Query", "Search"]
