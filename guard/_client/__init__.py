"""`Guard`, `Run` and `Turn`: their calls, written once as coroutines, and the two faces over them."""
