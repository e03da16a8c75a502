-- A hold is budget that is reserved for an attempt in flight. Each is a member "TOKENS COST LANE:TURN:ID" of a
-- sorted set, scored by when it lapses, and `state` has their sums.
local BUDGETS = require('records.budgets')
local budgets = require('rules.budgets')
local keys = require('runtime.keys')
local sharing = require('turns.sharing')
local states = require('records.state')
local weights = require('records.weights')
local writes = require('runtime.writes')

local LOOK_AGAIN_MS = 1000 -- most holds end long before they lapse

local function member(run, turn, amount)
  local amounts = string.format('%d %d ', amount.tokens, amount.cost)
  return amounts .. run.request.lane .. string.format(':%d:%s', turn.number, run.request.id)
end

local function add_to_sums(run, tokens, cost)
  states.add(run.state, 'held_tokens', tokens)
  states.add(run.state, 'held_nanodollars', cost)
end

local function add(run, turn, amount, until_ms)
  writes.stage('ZADD', keys.holds, writes.as_text(until_ms), member(run, turn, amount))
  add_to_sums(run, amount.tokens, amount.cost)
end

local function drop(run, hold)
  local tokens, cost = hold:match('(%d+) (%d+)')
  writes.stage('ZREM', keys.holds, hold)
  add_to_sums(run, -tokens, -cost)
end

local function drop_lapsed(run)
  if redis.call('ZCARD', keys.holds) == 0 then -- the sums must not outlive a lost key
    run.state.held_tokens, run.state.held_nanodollars = 0, 0
  end
  for _, hold in ipairs(redis.call('ZRANGEBYSCORE', keys.holds, '-inf', writes.as_text(run.now))) do
    drop(run, hold)
  end
end

local function is_crowded_out(run, reserve)
  for _, budget in ipairs(BUDGETS) do
    if budget.held and reserve[budget.reason] > 0 then
      local used, limit = budgets.gauge(run, budget)
      if limit and used + (run.state[budget.held] or 0) + reserve[budget.reason] > limit then return true end
    end
  end
end

-- Returns how many milliseconds to wait, if `reserve` does not fit beside the other holds.
local function wait_for_room(run, reserve)
  drop_lapsed(run)
  if not is_crowded_out(run, reserve) or run.state.shadow == 1 then return nil end
  local after_now = '(' .. writes.as_text(run.now)
  local _, first_lapse = unpack(redis.call('ZRANGEBYSCORE', keys.holds, after_now, '+inf', 'WITHSCORES', 'LIMIT', 0, 1))
  return math.min(first_lapse and first_lapse - run.now or math.huge, LOOK_AGAIN_MS)
end

local function take(run, turn, reserve, hold_ms)
  turn.notes.reserved = turn.notes.reserved or {}
  turn.notes.reserved[run.request.id] = reserve
  -- A resend finds its hold in place if the turn's record was lost.
  if redis.call('ZSCORE', keys.holds, member(run, turn, reserve)) then return end
  add(run, turn, reserve, run.now + hold_ms)
end

-- Returns how long to wait, if others have taken the room since the hold lapsed.
local function take_again(run, turn, reserved, hold_ms)
  local wait_ms = wait_for_room(run, reserved) -- which drops the lapsed hold
  if not wait_ms and run.plan_text and next(sharing.ask_to_hold(run, reserved, hold_ms)) then
    wait_ms = LOOK_AGAIN_MS
  end
  if not wait_ms then add(run, turn, reserved, run.now + hold_ms) end
  return wait_ms
end

-- With no `until_ms`, the hold ends.
local function replace(run, turn, before, after, until_ms)
  drop(run, member(run, turn, before))
  if until_ms then add(run, turn, after, until_ms) end
  if run.plan_text then
    sharing.move_hold(run, before, nil)
    if until_ms then sharing.move_hold(run, after, until_ms) end
  end
end

-- Cuts the attempt's hold by what its report has charged. `hold_ms` gives it a new term, and 0 ends it.
-- A hold that has lapsed is taken again for a new term, if there is room.
local function draw(run, report, hold_ms)
  local turn = report.turn
  local before = turn.notes.reserved[run.request.id]
  if not before then return end
  local after = weights.of(report.charged, run.state)
  for unit, drawn in pairs(after) do
    after[unit] = math.max(0, before[unit] - drawn)
  end
  turn.notes.reserved[run.request.id] = after
  local until_ms = tonumber(redis.call('ZSCORE', keys.holds, member(run, turn, before)))
  local is_live = until_ms and until_ms > run.now
  if not is_live and hold_ms and hold_ms > 0 then
    report.crowded_out_ms = take_again(run, turn, after, hold_ms)
  elseif until_ms then
    replace(run, turn, before, after, is_live and hold_ms ~= 0 and (hold_ms and run.now + hold_ms or until_ms) or nil)
  end
end

return { wait_for_room = wait_for_room, take = take, draw = draw }
