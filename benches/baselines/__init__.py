"""Published individual-fairness methods and their measures, for benches/related_work.py.

Features are dense standardized arrays, 1 is the favourable class, and `is_privileged` is the one
binary protected feature. Methods that read it expect it as the last column of `features`.
"""
