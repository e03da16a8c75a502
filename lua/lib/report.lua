-- A call by one attempt of a turn. It carries the attempt's spending as running totals, so only
-- what is above the last report is charged, however often and in whatever order reports arrive.
-- In: id, serial, number, tokens, cost?, priced? (the tokens that the cost covers), retries?, recoveries?.
-- The attempt's figures in the turn's record are the last of its calls to be answered, and those totals:
--   ANSWERED TOKENS COST RETRIES RECOVERIES
local open_turn = require('open_turn')
local request = require('request')
local run = require('run')
local store = require('store')

local turn, mark = open_turn(request.number), '|' .. request.id
local earlier, later, answered, tokens, cost, retries, recoveries = '', '', '0', '0', '0', '0', '0'
if turn.attempts ~= mark then -- the turn has more than this attempt's bare id
  if not turn.attempts:find(mark, 1, true) then
    -- A lost record is made anew: the turn may be repeated, but its spending is not forgotten.
    local lane = require('lane')
    turn.attempts, lane.turn = turn.attempts .. mark, math.max(lane.turn, turn.number)
  end
  local figures
  earlier, figures, later = turn.attempts:match('^(.-)' .. mark .. '([^|]*)(.*)')
  if figures ~= '' then answered, tokens, cost, retries, recoveries = figures:match('(%d+) (%d+) (%d+) (%d+) (%d+)') end
end

-- Returns the new total, if it is above the `old`.
local function charge(counter, total, old)
  local more = total - old
  if more <= 0 then return end
  store.add(counter, more)
  return string.format('%d', total)
end

local new_tokens = charge('tokens', request.tokens, tokens)
local new_cost = request.cost and charge('cost_nanodollars', request.cost, cost)
local new_retries = request.retries and charge('provider_retries', request.retries, retries)
local new_recoveries = request.recoveries and charge('context_recoveries', request.recoveries, recoveries)
local is_charged = new_tokens or new_cost or new_retries or new_recoveries
local charged_before = turn.notes.reserved and { tokens = tokens, cost = cost }
local is_answered = request.serial <= answered + 0

-- The turn's attempts, before and after ANSWERED, which is known only once the call is judged.
local head = earlier .. mark .. ' '
local tail = ' ' .. (new_tokens or tokens) .. ' ' .. (new_cost or cost) .. ' ' .. (new_retries or retries)
  .. ' ' .. (new_recoveries or recoveries) .. later

-- Saves the turn, and returns the refusal if a verdict stands. The attempt's hold is cut by what it
-- spent and, if `hold_ms` is given, lasts that much longer.
local function conclude(hold_ms)
  if charged_before then require('reservations').update(turn, charged_before, hold_ms) end
  turn.attempts = head .. ((is_answered or run.verdict) and answered or string.format('%d', request.serial)) .. tail
  if is_charged or not run.verdict then turn.changed = true end
  return run.verdict and require('verdict').reply()
end

return {
  turn = turn, attempt = earlier == '' and 1 or require('attempts').find(turn, request.id), conclude = conclude,
  is_resend = is_answered and not is_charged, new_tokens = new_tokens, recovered = new_recoveries,
}
