-- Advises on repeated calls (the same call in a row) and repeated evidence (the same answer, however interleaved).
local states = require('records.state')

local function advise(run, kind, result, count, is_firm)
  require('rules.advice').queue(run, { kind = kind, tool = result.tool, count = count, firm = is_firm })
end

-- Returns whether the lane's run of equal calls has reached a threshold.
local function advise_on_call(run, result)
  local thresholds = (states.text(run.state, 'repeat_thresholds') or ''):gmatch('%d+')
  local is_firm
  for threshold in thresholds do
    if tonumber(threshold) == run.lane.repeats then
      advise(run, 'repeated_call', result, run.lane.repeats, is_firm)
      return true
    end
    is_firm = true
  end
end

-- Judges one result, whose evidence the ledger has now `seen` this often.
local function judge(run, result, seen)
  if result.poll then return end
  local lane = run.lane
  lane.repeats = lane.last_call == result.call and (lane.repeats or 1) + 1 or nil
  lane.last_call = result.call
  if lane.repeats and advise_on_call(run, result) then return end
  -- An entry passes the threshold once, so its reminder needs no flag to be once-only.
  if seen > 1 and seen == run.state.evidence_threshold then advise(run, 'repeated_evidence', result, seen) end
end

local function forget(run)
  run.lane.last_call, run.lane.repeats = nil, nil
end

return { judge = judge, forget = forget }
