"""How a sheet of rewards is read, checked and recorded."""
