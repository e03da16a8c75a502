"""Guard a loop on any provider's SDK in two calls, which are in `before.py` and `after.py`."""
