"""How runs are stored: keys, scripts, requests, replies and fields. Nothing here does I/O."""
