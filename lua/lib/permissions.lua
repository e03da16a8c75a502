-- Tries the commands that a run will need, so that a user who lacks one is refused before anything is written.
-- Redis 6.2 can't be asked, so each is run on a key that holds at most the leftovers of an earlier run.
return function()
  require('replicas').attached()
  redis.call('ZADD', KEYS.holds, 'XX', 0, '') -- first, as a full Redis refuses only a first write that can grow
  redis.call('ZREM', KEYS.holds, '')
  redis.call('HDEL', KEYS.turns, '')
  redis.call('LTRIM', KEYS.events, 0, -1)
  redis.call('PEXPIRE', KEYS.events, 1000)
  redis.call('DEL', KEYS.events)
  redis.call('RPUSH', KEYS.events, '')
  redis.call('DEL', KEYS.events)
end
