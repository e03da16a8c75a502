"""Find, list and sweep the runs of a whole fleet."""
