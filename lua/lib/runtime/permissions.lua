-- Tries the commands that a run will need, so that a user who lacks one is refused before anything is written.
local keys = require('runtime.keys')
local replicas = require('runtime.replicas')

-- Redis 6.2 can't be asked, so each is run on a key that holds at most the leftovers of an earlier run.
local function check()
  replicas.attached()
  redis.call('ZADD', keys.holds, 'XX', 0, '') -- first, as a full Redis refuses only a first write that can grow
  redis.call('ZREM', keys.holds, '')
  redis.call('HDEL', keys.turns, '')
  redis.call('LTRIM', keys.events, 0, -1)
  redis.call('PEXPIRE', keys.events, 1000)
  redis.call('DEL', keys.events)
  redis.call('RPUSH', keys.events, '')
  redis.call('DEL', keys.events)
end

return { check = check }
