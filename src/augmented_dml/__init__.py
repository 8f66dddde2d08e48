"""Doubly robust double machine learning for DoubleML and EconML."""

__version__ = "0.1.0"
