"""Turn tool results into the digests that the scripts compare."""
