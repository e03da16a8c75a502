"""Define the public types: what callers give the guard, and what it tells them."""
