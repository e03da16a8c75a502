-- A request that no turn's record covers leaves a receipt with its answer, under its id, for a resend to find.
local recent = require('records.recent')

local function recall(run)
  return recent.recall('receipt', run.request.id)
end

local function keep(run, answer)
  recent.keep('receipt', run.request.id, answer)
end

return { recall = recall, keep = keep }
