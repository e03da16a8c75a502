"""Send a command to the right Redis server and return its reply, in bounded time."""
