"""Functions of a table and any model's scores."""
