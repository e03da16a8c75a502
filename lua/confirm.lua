-- The steps around a WAIT for replicas.
-- In: nothing, to write the unconfirmed mark again, as WAIT only vouches for its own connection's writes;
-- or the name of a verdict, to clear the mark unless a failover has left another verdict here.
-- Out: nil if no verdict is unconfirmed; else its name, and 1 if a replica is online or 0.
local state, confirmed = KEYS.state, ARGV[1]
local found = redis.call('HMGET', state, 'verdict_unconfirmed', 'epoch', 'verdict', 'verdict_at_ms')
if not found[1] then return nil end

local name = table.concat(found, ' ', 2)
if not confirmed then
  redis.call('HSET', state, 'verdict_unconfirmed', '1')
elseif confirmed == name then
  redis.call('HDEL', state, 'verdict_unconfirmed')
end
return { name, require('replicas').online() and 1 or 0 }
