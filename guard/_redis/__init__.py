"""This package sends a command to the right Redis server and returns its reply, in bounded time."""
