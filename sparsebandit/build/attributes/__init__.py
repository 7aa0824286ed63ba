"""Attributes of nodes: from a table or a matrix, to the few dense columns that models use."""

from sparsebandit.graph import graph_of_ids as graph_of_ids
from sparsebandit.tables.frames import is_file_or_frame as is_file_or_frame
