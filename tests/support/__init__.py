"""Oracles and golden models that the tests share."""
