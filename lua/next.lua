-- Ends a turn with its tool results, and begins the lane's next one.
-- In: a report, results?, checkpoint?, numbered?, handed_out? (it has given its turn before).
-- Out: turn, or a refusal as from end or begin.
-- Events: those of end and begin.
local admission = require('turns.admission')
local budgets = require('rules.budgets')
local ending = require('turns.ending')
local reports = require('turns.reports')
local results = require('rules.results')
local runs = require('records.run')

local run, refusal = runs.load()
if not run then return refusal end

local report = reports.charge(run)
local ended = report.turn
if ending.claim(run, report) then results.judge(run, ended) end

local following = run.request.numbered and ended.number + 1 or ended.next
local reply = ending.settle(run, report) or admission.admit(run, following)
if reply.status ~= 'turn' then
  if reply.status ~= 'needs_answer' then budgets.warn(run) end -- which an admission would have done
  if reply.status == 'budget_spent' and ended.next == run.turn_number then ended.next, ended.changed = false, true end
elseif not ended.next then
  ended.next, ended.changed = reply.number, true -- so that a resend gets the same turn
end
return runs.commit(run, reply)
