"""Faults under load, on real servers and workers."""
