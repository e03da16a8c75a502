-- Writes the run's unconfirmed mark again, as WAIT only vouches for writes of its own connection.
-- Out: 1 if a replica must acknowledge the verdict, 0 if none is known to be attached.
if redis.call('HEXISTS', KEYS[1], 'verdict_unconfirmed') == 0 then return 0 end
redis.call('HSET', KEYS[1], 'verdict_unconfirmed', '1')
return require('replicas').attached() and 1 or 0
