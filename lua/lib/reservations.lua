-- Budget held for attempts in flight. Each hold is a member "TOKENS COST LANE:TURN:ID" of a
-- sorted set, scored by when it lapses; `state` has their sums.
local request = require('request')
local run = require('run')
local store = require('store')

local HOLDS = KEYS.holds
local LOOK_AGAIN_MS = 1000 -- most holds end long before they lapse

local function member(turn, amount)
  local amounts = string.format('%d %d ', amount.tokens, amount.cost)
  return amounts .. request.lane .. string.format(':%d:%s', turn.number, request.id)
end

local function add_to_sums(tokens, cost)
  store.set('held_tokens', (run.held_tokens or 0) + tokens)
  store.set('held_nanodollars', (run.held_nanodollars or 0) + cost)
end

local function add(turn, amount, until_ms)
  store.stage({ 'ZADD', HOLDS, string.format('%d', until_ms), member(turn, amount) })
  add_to_sums(amount.tokens, amount.cost)
end

local function drop(hold)
  local tokens, cost = hold:match('(%d+) (%d+)')
  store.stage({ 'ZREM', HOLDS, hold })
  add_to_sums(-tokens, -cost)
end

local function drop_lapsed()
  if redis.call('ZCARD', HOLDS) == 0 then -- the sums must not outlive a lost key
    store.set('held_tokens', 0)
    store.set('held_nanodollars', 0)
  end
  for _, hold in ipairs(redis.call('ZRANGEBYSCORE', HOLDS, '-inf', string.format('%d', store.now))) do
    drop(hold)
  end
end

local function is_crowded_out(wanted, spent, held, limit)
  return limit and wanted > 0 and spent + held + wanted > limit
end

-- The refusal, if the request's reserve does not fit beside the other holds.
local function busy()
  drop_lapsed()
  local reserve = request.reserve
  local crowded = is_crowded_out(reserve.tokens, run.tokens, run.held_tokens, run.max_tokens)
    or is_crowded_out(reserve.cost, run.cost_nanodollars, run.held_nanodollars, run.max_cost_nanodollars)
  if crowded and run.shadow == 0 then
    local after_now = string.format('(%d', store.now)
    local first = redis.call('ZRANGEBYSCORE', HOLDS, after_now, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
    return { status = 'busy', number = request.number, retry_after_ms = math.min(first[2] - store.now, LOOK_AGAIN_MS) }
  end
end

local function hold(turn)
  turn.notes.reserved = turn.notes.reserved or {}
  turn.notes.reserved[request.id] = request.reserve
  -- A resend finds its hold in place if the turn's record was lost.
  if redis.call('ZSCORE', HOLDS, member(turn, request.reserve)) then return end
  add(turn, request.reserve, store.now + request.hold_ms)
end

local function less(amount, spent)
  return { tokens = math.max(0, amount.tokens - spent.tokens), cost = math.max(0, amount.cost - spent.cost) }
end

-- Cuts a live hold, which was last cut by `charged_before`, by the rest of what its attempt has reported.
-- `hold_ms` gives it a new term; 0 ends it.
local function update(turn, charged_before, hold_ms)
  local reserved = turn.notes.reserved[request.id]
  if not reserved then return end
  local before = less(reserved, charged_before)
  local old = member(turn, before)
  local until_ms = tonumber(redis.call('ZSCORE', HOLDS, old))
  if not until_ms then return end
  drop(old)
  if hold_ms ~= 0 and until_ms > store.now then
    local after = less(reserved, { tokens = request.tokens, cost = request.cost or 0 })
    after.tokens, after.cost = math.min(after.tokens, before.tokens), math.min(after.cost, before.cost)
    add(turn, after, hold_ms and store.now + hold_ms or until_ms)
  end
end

return { busy = busy, hold = hold, update = update }
