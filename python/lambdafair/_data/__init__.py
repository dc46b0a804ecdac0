"""Table input: typed columns, the distance metric and protected groups."""
