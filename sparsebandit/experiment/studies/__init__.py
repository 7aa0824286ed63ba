"""The published experiments, one function each from a `Plan` to a `Report`."""
