-- A request to begin a turn that has begun: it is a resend, or the turn has ended, is leased or may be tried again.
local budgets = require('rules.budgets')
local leases = require('turns.leases')
local refusals = require('turns.refusals')
local sharing = require('turns.sharing')
local trust = require('turns.trust')
local turns = require('records.turns')
local verdict = require('rules.verdict')

-- On a cluster, a first attempt that was admitted on trust stands only once the shared counters have agreed.
local function withdraw_trust(run, turn)
  if not (run.plan_text and run.request.sharded and trust.is_open(run, turn)) then return nil end
  local answer = sharing.ask_to_begin(run)
  if not next(answer) then return nil end
  trust.retract(run, turn)
  return sharing.refusal(run, turn, answer)
end

-- Returns the refusal; or nil and the attempt that a resend was given; or nothing, if a new attempt may be judged.
local function review(run, turn)
  local resent, leased_ms = turns.find_attempt(turn, run.request.id), leases.remaining(run, turn)
  if not (resent or turn.winner or leased_ms > 0) then
    run.repeated_attempt = #turn.attempts + 1
    return
  end
  budgets.enforce(run)
  if run.verdict then return verdict.reply(run) end
  if resent then return withdraw_trust(run, turn), resent end
  return turn.winner and refusals.done(run, turn) or refusals.busy(turn, leased_ms)
end

return { review = review }
