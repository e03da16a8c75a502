-- The steps around a WAIT for replicas. Any reader may take them, so the mark is the same in every format.
-- In: nothing, to write the unconfirmed mark again, as WAIT only vouches for its own connection's writes;
-- or the name of a verdict, to clear the mark unless a failover has left another verdict here.
-- Out: the name of the unconfirmed verdict, or nil if there is none.
local keys = require('runtime.keys')

local confirmed = ARGV[1]
local unconfirmed, epoch, outcome, at_ms = unpack(redis.call('HMGET', keys.state,
  'verdict_unconfirmed', 'epoch', 'verdict', 'verdict_at_ms'))
if not unconfirmed then return nil end

local name = table.concat({ epoch, outcome, at_ms }, ' ')
if not confirmed then
  redis.call('HSET', keys.state, 'verdict_unconfirmed', '1')
elseif confirmed == name then
  redis.call('HDEL', keys.state, 'verdict_unconfirmed')
end
return name
