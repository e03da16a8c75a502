"""Measurements, each on a Redis of its own. docs/performance.md has the figures."""
