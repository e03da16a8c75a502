"""Lay runs out as keys, scripts, requests, replies and fields. Nothing here does I/O."""
