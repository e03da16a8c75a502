-- Puts a turn to each rule that keeps a streak.
local no_progress = require('rules.no_progress')
local nothing_new = require('rules.nothing_new')
local root_cause = require('rules.root_cause')
local stalls = require('rules.stalls')

local function judge(run, turn, findings)
  -- In order of precedence. Each returns a warning that is due.
  local rules, due = { root_cause.judge, no_progress.judge, run.format > 1 and nothing_new.judge or nil }, {}
  for _, rule in ipairs(rules) do
    due[#due + 1] = rule(run, turn, findings)
    if run.verdict or run.lane.stopped then return end -- a call that stops the lane gives no warning
  end
  for _, finding in ipairs(due) do
    stalls.warn(run, finding)
  end
end

return { judge = judge }
