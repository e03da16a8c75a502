-- Repeated calls (the same call in a row) and repeated evidence (the same answer, however interleaved).
local lane = require('lane')
local run = require('run')

-- Takes one result, which the ledger has now `seen` this often.
return function(result)
  if result.poll then return end
  if lane.last_call == result.call then
    lane.repeats = (lane.repeats or 1) + 1
    local is_later_threshold
    for threshold in require('text')('repeat_thresholds'):gmatch('%d+') do
      if threshold + 0 == lane.repeats then
        local item = { kind = 'repeated_call', tool = result.tool, count = lane.repeats, firm = is_later_threshold }
        return require('advice').queue(item)
      end
      is_later_threshold = true
    end
  elseif lane.repeats then
    lane.repeats = nil
  end
  lane.last_call = result.call
  -- An entry passes the threshold once, so its reminder needs no flag to be once-only.
  if result.seen and result.seen == run.evidence_threshold then
    require('advice').queue({ kind = 'repeated_evidence', tool = result.tool, count = result.seen })
  end
end
