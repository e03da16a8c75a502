-- Enters a turn's tool results in the ledger, and puts what they show to the loop rules.
-- A result has: tool, call, evidence, gist? (unless it is the evidence; false for none), seconds?, progress?, preview?,
-- and from its tool's rule poll? and never_progress?. A success also has output (its tool and its result, less noise)
-- and may_echo?. A failure has error, cause, scoped_by_call and sleeps?.
local gists = require('records.gists')
local ledgers = require('records.ledger')
local prose = require('rules.prose')
local repeats = require('rules.repeats')
local same_result = require('rules.same_result')
local streaks = require('rules.streaks')
local waits = require('rules.waits')

local KEPT_OUTPUTS = 8 * 16 -- the length of eight digests

local function note_clock(run, results, findings)
  for i = 1, #results do
    local seconds = results[i].seconds
    if seconds and run.state.wait_seconds and seconds >= run.state.wait_seconds then findings.is_slow = true end
  end
  if findings.is_slow or run.lane.was_slow then
    findings.waits_by_clock = waits.is_by_clock(results)
    run.lane.was_slow = findings.is_slow
  end
end

-- A discovery is a success with new evidence. A call's first failure is progress too, if its code is scoped by call.
local function note_evidence(result, is_news, findings)
  if result.progress or is_news and not result.error then
    findings.has_discovery, findings.has_progress = true, true
  elseif result.error and not (result.poll and result.error == 'timeout') then
    table.insert(findings.failures, result)
    if is_news and result.scoped_by_call then findings.has_progress = true end
  end
end

-- Something new is a success with a new gist, unless it is an echo: a long result of the previous turn again.
local function note_gist(run, result, findings)
  local output, previous = result.output, run.lane.outputs
  local is_again = output and previous and previous:find(output, 1, true)
  if is_again then findings.has_old_output = true end
  if output and #findings.outputs < KEPT_OUTPUTS and not findings.outputs:find(output, 1, true) then
    findings.outputs = findings.outputs .. output
  end
  if not result.has_new_gist then return end
  findings.has_new_gist = true
  if result.progress or output and not (is_again and result.may_echo) then findings.has_something_new = true end
end

local function examine(run, results, findings)
  local ledger = ledgers.open(run)
  for i = 1, #results do
    local result = results[i]
    if run.format == 1 then result.gist, result.output, result.progress = false, nil, nil end -- it keeps its rules
    local seen, is_unseen, is_news = ledgers.enter(ledger, result)
    if result.gist ~= nil then is_unseen = result.gist and gists.enter(run, result.gist) end
    local may_be_new = result.progress ~= false and not result.never_progress
    result.has_new_gist = result.progress or is_unseen and may_be_new
    note_evidence(result, is_news and may_be_new, findings)
    note_gist(run, result, findings)
    repeats.judge(run, result, seen, findings)
  end
  ledgers.save(ledger)
end

-- `main` supervises, and so has reason to wait, if another lane has made progress since it last ended a turn.
local function note_other_lanes(run, findings)
  if run.request.lane ~= 'main' then
    if findings.has_progress then run.state.sub_lane_progressed = 1 end
  elseif run.state.sub_lane_progressed then
    run.state.sub_lane_progressed, findings.is_supervising = false, true
  end
  if findings.has_new_gist and run.state.news then prose.announce(run) end
end

local function judge(run, turn)
  local lane, results = run.lane, run.request.results
  if not results then return end -- the turn ran unguarded
  local findings = {
    failures = {}, outputs = '',
    has_discovery = false, has_progress = false, has_new_gist = false, has_something_new = false,
  }
  note_clock(run, results, findings)
  if #results > 0 then examine(run, results, findings) end
  note_other_lanes(run, findings)
  if findings.has_old_output or lane.same_result then same_result.judge(run, findings) end
  lane.outputs = findings.outputs ~= '' and findings.outputs or nil

  -- An ordinary turn adds to no streak and has none to reset, so it is spared loading their rules.
  local has_streak = lane.strikes or lane.no_progress or lane.waits or lane.nothing_new or lane.excused
  if has_streak or not (findings.has_discovery and findings.has_something_new) then
    streaks.judge(run, turn, findings)
  end
end

return { judge = judge }
