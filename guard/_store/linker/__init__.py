"""Make one script of a file in lua/ and the modules in lua/lib/, as Redis has no `require`."""
