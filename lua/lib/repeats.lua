-- Repeated calls (the same call in a row) and repeated evidence (the same answer, however interleaved).
local lane = require('lane')
local store = require('store')

local function remind_of_call(result)
  local position = 0
  for threshold in store.text.repeat_thresholds:gmatch('%d+') do
    position = position + 1
    if tonumber(threshold) == lane.repeats then
      local firm = position > 1 or nil
      require('advice').queue({ kind = 'repeated_call', tool = result.tool, count = lane.repeats, firm = firm })
      return true
    end
  end
end

-- Takes one result, which the ledger has now `seen` this often.
return function(result, seen)
  if result.poll then return end
  if lane.last_call == result.call then
    lane.repeats = (lane.repeats or 1) + 1
    if remind_of_call(result) then return end
  elseif lane.repeats then
    lane.repeats = nil
  end
  lane.last_call = result.call
  -- An entry passes the threshold once, so its reminder needs no flag to be once-only.
  if seen > 1 and seen == store.run.evidence_threshold then
    require('advice').queue({ kind = 'repeated_evidence', tool = result.tool, count = seen })
  end
end
