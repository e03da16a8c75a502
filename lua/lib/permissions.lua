-- Tries the commands that a run will need, so that a user who lacks one is refused before anything is written.
-- Redis 6.2 can't be asked, so each is run on a key that holds at most the leftovers of an earlier run.
local store = require('store')

return function()
  require('replicas').attached()
  redis.call('ZADD', store.HOLDS, 'XX', 0, '') -- first, as a full Redis refuses only a first write that can grow
  redis.call('ZREM', store.HOLDS, '')
  redis.call('HDEL', store.TURNS, '')
  redis.call('LTRIM', store.EVENTS, 0, -1)
  redis.call('PEXPIRE', store.EVENTS, 1000)
  redis.call('DEL', store.EVENTS)
  redis.call('RPUSH', store.EVENTS, '')
  redis.call('DEL', store.EVENTS)
end
