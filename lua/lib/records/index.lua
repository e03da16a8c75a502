-- The index of live runs: a sorted set of "EPOCH ID", scored by when a sweep should next look at each.
-- It has a key of its own, and so may be on another shard than its runs.
local writes = require('runtime.writes')

local TTL_MS = 400 * 24 * 3600 * 1000 -- turns keep a run alive without touching the index

local function due_at(entry)
  return tonumber(redis.call('ZSCORE', KEYS[1], entry))
end

local function due_by(at_ms, most)
  return redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', writes.as_text(at_ms), 'LIMIT', 0, most)
end

local function put(entry, at_ms)
  writes.stage('ZADD', KEYS[1], writes.as_text(at_ms), entry)
end

local function remove(entry)
  writes.stage('ZREM', KEYS[1], entry)
end

local function commit(reply)
  if writes.any() then
    writes.stage('PEXPIRE', KEYS[1], writes.as_text(TTL_MS))
    writes.apply()
  end
  return cjson.encode(reply or { status = 'ok' })
end

return { due_at = due_at, due_by = due_by, put = put, remove = remove, commit = commit }
