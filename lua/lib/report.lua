-- A call by one attempt of a turn. It carries the attempt's spending as running totals, so only
-- what is above the last report is charged, however often and in whatever order reports arrive.
local request = require('request')
local store = require('store')
local turns = require('turns')

local run, text = store.run, store.text
local LARGEST = 2 ^ 53 -- Lua counts exactly up to here

-- A lost record is made anew: the turn may be repeated, but its spending is not forgotten.
local turn = turns.load(request.number)
local attempt = turns.find_attempt(turn, request.id)
if not attempt then
  local lane = require('lane')
  attempt, lane.turn = turns.add_attempt(turn, request.id), math.max(lane.turn, turn.number)
end

local function add(name, counter)
  local more = request[name] - attempt[name]
  if more <= 0 then return false end
  attempt[name] = attempt[name] + more
  store.set(counter, math.min(run[counter] + more, LARGEST))
  return true
end

local held_before = turn.notes.reserved and require('reservations').remainder(turn, attempt)
local new_tokens, new_cost = add('tokens', 'tokens'), request.cost and add('cost', 'cost_nanodollars')
local new_retries = request.retries and add('retries', 'provider_retries')
local recovered = request.recoveries and add('recoveries', 'context_recoveries')
local charged = new_tokens or new_cost or new_retries or recovered

-- Judges the run by this call's spending, and by the clock.
local function enforce()
  if text.verdict then return end
  require('budgets').enforce()
  if request.unpriced and new_tokens and run.max_cost_nanodollars then
    require('verdict').stop('failed', 'unpriced')
  end
  if recovered and not text.verdict and (turn.winner or attempt.number) == attempt.number then
    require('no_progress').reset(true)
  end
end

-- Saves the turn, and returns the refusal if a verdict stands. The attempt's hold is cut by what it
-- spent and, if `hold_ms` is given, lasts that much longer.
local function conclude(hold_ms)
  if held_before then require('reservations').update(turn, attempt, held_before, hold_ms) end
  if not text.verdict then attempt.answered = math.max(attempt.answered, request.serial) end
  if charged or not text.verdict or turn.just_ended then turns.save(turn) end
  return text.verdict and require('verdict').reply()
end

return {
  turn = turn, attempt = attempt, enforce = enforce, conclude = conclude,
  is_resend = not charged and request.serial <= attempt.answered,
}
