"""The one encoder of columns, for tables and node attributes. `recognition` chooses each column's kind."""
