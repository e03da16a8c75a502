"""Implement `Guard`, `Run` and `Turn` once, as coroutines, and give them a blocking and an asyncio face."""
