"""Deliver a request to Redis, with all that a call needs around it: replicas, counters, index and hooks."""
