"""The rules as a user meets them, on fakeredis and on real Redis, blocking and under asyncio."""
