"""Show the fleet at work: `python -m workers.demo`."""
