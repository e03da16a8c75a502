-- Enters a turn's tool results in the ledger, and puts what they show to the loop rules.
local ledgers = require('records.ledger')
local no_progress = require('rules.no_progress')
local repeats = require('rules.repeats')
local root_cause = require('rules.root_cause')

-- In order of precedence. Each has `judge(run, turn, findings)`, which returns a warning that is due.
local STALL_RULES = { root_cause, no_progress }

-- A discovery is a success with new evidence. A call's first failure is progress too, if its code is scoped by call.
local function examine(run, results)
  local findings = { has_discovery = false, has_progress = false, failures = {} }
  if #results == 0 then return findings end
  local ledger = ledgers.open(run)
  for _, result in ipairs(results) do
    local seen, is_news = ledgers.enter(ledger, result)
    repeats.judge(run, result, seen)
    is_news = is_news and not result.never_progress
    if not result.error then
      if is_news then findings.has_discovery, findings.has_progress = true, true end
    elseif not (result.poll and result.error == 'timeout') then
      table.insert(findings.failures, result)
      if is_news and result.scoped_by_call then findings.has_progress = true end
    end
  end
  ledgers.save(ledger)
  return findings
end

local function judge(run, turn)
  if not run.request.results then return end -- the turn ran unguarded
  local findings = examine(run, run.request.results)
  local due = {}
  for _, rule in ipairs(STALL_RULES) do
    due[#due + 1] = rule.judge(run, turn, findings)
    if run.verdict or run.lane.stopped then return end -- a call that stops the lane gives no warning
  end
  for _, finding in ipairs(due) do
    require('rules.stalls').warn(run, finding)
  end
end

return { judge = judge }
