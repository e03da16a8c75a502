-- A report is a call by one attempt of a turn. It carries the attempt's spending as running totals, so only what
-- is above the last report is charged, however often and in whatever order reports arrive.
-- In: id, serial, number, copy?, a total for each counter that is not zero, unpriced? (tokens without a price),
-- keyed? (charges, each with a key, an id and its amounts), model? and models? (whose spending it is).
local budgets = require('rules.budgets')
local holds = require('turns.holds')
local keyed = require('turns.keyed')
local keys = require('runtime.keys')
local no_progress = require('rules.no_progress')
local nothing_new = require('rules.nothing_new')
local sharing = require('turns.sharing')
local states = require('records.state')
local totals = require('records.totals')
local turns = require('records.turns')
local verdict = require('rules.verdict')
local weights = require('records.weights')
local writes = require('runtime.writes')

-- A lost record is made anew: the turn may be repeated, but its spending is not forgotten.
local function restore_attempt(run, turn)
  run.lane.turn = math.max(run.lane.turn, turn.number)
  return turns.add_attempt(turn, run.request.id)
end

-- A lane keeps what it has spent since its latest turn began.
local function add_to_lane(run, charged)
  local spent, before = weights.of(charged, run.state), run.lane.spent
  if before then spent.tokens, spent.cost = spent.tokens + before.tokens, spent.cost + before.cost end
  run.lane.spent = spent
end

-- Charges the run with what the request has above the `spent` totals, which it raises. Returns those amounts.
local function charge_excess(run, spent)
  local request, counters, charged = run.request, totals.COUNTERS, {}
  for i = 1, #counters do
    local counter = counters[i]
    local total = request[counter]
    if total and total > (spent[counter] or 0) then
      local amount = total - (spent[counter] or 0)
      states.add(run.state, counter, amount)
      spent[counter], charged[counter] = total, amount
    end
  end
  if charged.tokens then charged.unpriced = request.unpriced end
  if request.keyed and request.keyed[1] then keyed.charge(run, charged) end
  if run.format > 1 and next(charged) then add_to_lane(run, charged) end
  if run.plan_text then sharing.charge(run, charged) end
  return charged
end

-- Charges the run, after its verdict too. Returns the report: its `turn` and `attempt`, how much it has `charged`
-- to each counter, and whether it `is_resend`, which brings nothing new.
local function charge(run)
  local request = run.request
  local turn = turns.open(run, request.number)
  local attempt = turns.find_attempt(turn, request.id) or restore_attempt(run, turn)
  -- A copy of the attempt, in another process, has its totals in a field of its own.
  local copy = request.copy and turn.field .. ' ' .. request.copy
  local spent = totals.decode(copy and writes.read(keys.turns, copy) or not copy and attempt.totals)
  local charged = charge_excess(run, spent)
  local is_resend = request.serial <= spent.answered and not next(charged)
  return { turn = turn, attempt = attempt, copy = copy, spent = spent, charged = charged, is_resend = is_resend }
end

-- Judges the run by the report's spending, and by the clock.
local function judge(run, report)
  if report.is_resend or run.verdict then return end
  budgets.enforce(run)
  budgets.require_price(run, report.charged)
  local has_lost = report.turn.winner and report.turn.winner ~= report.attempt.number
  if report.charged.context_recoveries and not (run.verdict or has_lost) then
    no_progress.reset(run, true)
    nothing_new.reset(run)
  end
end

local function save(run, report, is_refused)
  local spent = report.spent
  if not is_refused and run.request.serial > spent.answered then spent.answered = run.request.serial end
  report.turn.changed = true
  if report.copy then
    writes.changes(keys.turns)[report.copy] = totals.encode(spent)
  else
    report.attempt.totals = totals.encode(spent)
  end
end

-- Records the report in its turn, and returns the refusal if the run or the lane is over.
-- The attempt's hold is cut by what it has spent and, if `hold_ms` is given, lasts that much longer.
local function settle(run, report, hold_ms)
  if report.is_resend then return nil end
  if report.turn.notes.reserved then holds.draw(run, report, hold_ms) end
  local is_over = run.verdict or run.lane.stopped
  if not run.verdict or next(report.charged) then save(run, report, is_over) end
  if is_over then return verdict.refusal(run) end
end

-- Gives the budget warnings that are due. A resend changes nothing, so it gives none.
local function warn(run, report)
  if not report.is_resend then budgets.warn(run) end
end

return { charge_excess = charge_excess, charge = charge, judge = judge, settle = settle, warn = warn }
