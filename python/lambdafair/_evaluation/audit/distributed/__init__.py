"""Audits on Dask. Importing any of the modules that run tasks needs the `dask` extra."""
