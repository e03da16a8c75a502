-- What attempts in flight hold of a shared budget, in any period. Each hold is a member "TOKENS COST ID" of the
-- sorted set KEY:holds, scored by when it lapses, and the hash KEY:held has their sums.
local writes = require('runtime.writes')

local TTL_MS = '2678400000' -- 31 days, which outlasts the longest lease

local is_held = {} -- what this call has changed, by key and member

local function member(hold)
  return string.format('%d %d %s', hold.tokens, hold.cost, hold.id)
end

local function has(budget, text)
  local changed = is_held[budget.key .. text]
  if changed == nil then return redis.call('ZSCORE', budget.key .. ':holds', text) ~= false end
  return changed
end

local function held(budget, unit)
  return tonumber(writes.read(budget.key .. ':held', unit) or 0)
end

local function set(budget, text, until_ms)
  local holds, sums = budget.key .. ':holds', budget.key .. ':held'
  local change = (until_ms and 1 or 0) - (has(budget, text) and 1 or 0)
  if not until_ms and change == 0 then return end
  is_held[budget.key .. text] = until_ms ~= nil
  if until_ms then
    writes.stage('ZADD', holds, writes.as_text(until_ms), text)
  else
    writes.stage('ZREM', holds, text)
  end
  local tokens, cost = text:match('(%d+) (%d+)')
  for unit, amount in pairs({ tokens = tokens, cost = cost }) do
    local total = held(budget, unit) + change * amount
    writes.changes(sums)[unit] = total > 0 and total
  end
  writes.stage('PEXPIRE', holds, TTL_MS)
  writes.stage('PEXPIRE', sums, TTL_MS)
end

-- Takes a hold until its `until_ms`, or drops it if it has none.
local function put(budget, hold)
  set(budget, member(hold), hold.until_ms)
end

local function is_live(budget, hold, now)
  local until_ms = tonumber(redis.call('ZSCORE', budget.key .. ':holds', member(hold)))
  return until_ms and until_ms > now and has(budget, member(hold))
end

local function drop_lapsed(budget, now)
  for _, text in ipairs(redis.call('ZRANGEBYSCORE', budget.key .. ':holds', '-inf', writes.as_text(now))) do
    if is_held[budget.key .. text] == nil then set(budget, text, nil) end
  end
end

return { put = put, is_live = is_live, held = held, drop_lapsed = drop_lapsed }
