-- A request that no turn's record covers leaves its answer in `turns`, under its id, for a resend to find.
local keys = require('runtime.keys')
local writes = require('runtime.writes')

local function recall(run)
  return redis.call('HGET', keys.turns, run.request.id)
end

local function keep(run, answer)
  writes.stage('HSET', keys.turns, run.request.id, writes.as_text(answer))
end

return { recall = recall, keep = keep }
