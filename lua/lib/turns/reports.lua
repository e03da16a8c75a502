-- A report is a call by one attempt of a turn. It carries the attempt's spending as running totals, so only what
-- is above the last report is charged, however often and in whatever order reports arrive.
-- In: id, serial, number, a total for each budget's counter, priced? (the tokens that the cost covers).
local budgets = require('rules.budgets')
local no_progress = require('rules.no_progress')
local states = require('records.state')
local turns = require('records.turns')
local verdict = require('rules.verdict')

-- A lost record is made anew: the turn may be repeated, but its spending is not forgotten.
local function restore_attempt(run, turn)
  run.lane.turn = math.max(run.lane.turn, turn.number)
  return turns.add_attempt(turn, run.request.id)
end

-- Charges the run, after its verdict too. Returns the report: its `turn` and `attempt`, how much it has `charged`
-- to each counter, and whether it `is_resend`, which brings nothing new.
local function charge(run)
  local request, charged = run.request, {}
  local turn = turns.open(run, request.number)
  local attempt = turns.find_attempt(turn, request.id) or restore_attempt(run, turn)
  attempt.answered, attempt.spent = attempt.answered or 0, attempt.spent or {}
  for i = 1, #run.budgets do
    local counter = run.budgets[i].reported and run.budgets[i].counter
    local amount = request[counter] and request[counter] - (attempt.spent[counter] or 0) or 0
    if amount > 0 then
      states.add(run.state, counter, amount)
      attempt.spent[counter], charged[counter] = request[counter], amount
    end
  end
  local is_resend = request.serial <= attempt.answered and not next(charged)
  return { turn = turn, attempt = attempt, charged = charged, is_resend = is_resend }
end

-- Judges the run by the report's spending, and by the clock.
local function judge(run, report)
  if report.is_resend or run.verdict then return end
  budgets.enforce(run)
  if report.charged.tokens then budgets.require_price(run) end
  local has_lost = report.turn.winner and report.turn.winner ~= report.attempt.number
  if report.charged.context_recoveries and not (run.verdict or has_lost) then no_progress.reset(run, true) end
end

-- Records the report in its turn, and returns the refusal if a verdict stands.
-- The attempt's hold is cut by what it has spent and, if `hold_ms` is given, lasts that much longer.
local function answer(run, report, hold_ms)
  if report.is_resend then return nil end
  local turn, attempt = report.turn, report.attempt
  if turn.notes.reserved then require('turns.holds').draw(run, report, hold_ms) end
  if not run.verdict and run.request.serial > attempt.answered then attempt.answered = run.request.serial end
  if not run.verdict or next(report.charged) then turn.changed = true end
  return verdict.reply(run)
end

-- Gives the budget warnings that are due. A resend changes nothing, so it gives none.
local function warn(run, report)
  if not report.is_resend then budgets.warn(run) end
end

return { charge = charge, judge = judge, answer = answer, warn = warn }
