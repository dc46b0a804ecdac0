"""Tree ensembles of any library, imported into the core for exact queries."""
