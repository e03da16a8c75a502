-- Advises on repeated calls (the same call in a row) and repeated evidence (the same answer, however interleaved).
local advice = require('rules.advice')
local states = require('records.state')

local function advise(run, kind, result, count, findings, is_firm)
  local item = { kind = kind, tool = result.tool, count = count }
  if findings.waits_by_clock then item.waiting = true else item.firm = is_firm or nil end
  advice.queue(run, item)
end

-- Returns whether the lane's run of equal calls has reached a threshold. Past the first one the reminder is firm,
-- unless the call still brings something new.
local function advise_on_call(run, result, findings)
  local thresholds = (states.text(run.state, 'repeat_thresholds') or ''):gmatch('%d+')
  local is_firm
  for threshold in thresholds do
    if tonumber(threshold) == run.lane.repeats then
      advise(run, 'repeated_call', result, run.lane.repeats, findings, is_firm)
      return true
    end
    is_firm = not result.has_new_gist
  end
end

-- Judges one result, whose evidence the ledger has now `seen` this often.
local function judge(run, result, seen, findings)
  if result.poll then return end
  local lane = run.lane
  if lane.last_call == result.call then
    lane.repeats = (lane.repeats or 1) + 1
    if advise_on_call(run, result, findings) then return end
  elseif lane.repeats then
    lane.repeats = nil
  end
  lane.last_call = result.call
  -- An entry passes the threshold once, so its reminder needs no flag to be once-only.
  if seen > 1 and seen == run.state.evidence_threshold and not result.progress then
    advise(run, 'repeated_evidence', result, seen, findings)
  end
end

local function forget(run)
  run.lane.last_call, run.lane.repeats = nil, nil
end

return { judge = judge, forget = forget }
