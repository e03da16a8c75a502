-- On a cluster: tells a run what settle.lua has posted, and the warnings that this earned.
-- In: posted?, warnings?, is_sweep. Out: ok. Events: warning.
local journal = require('records.journal')
local recent = require('records.recent')
local runs = require('records.run')
local sharing = require('turns.sharing')

local run, refusal = runs.load()
if not run then return refusal end

journal.trim(run)
for _, warning in ipairs(run.request.warnings or {}) do
  local id = redis.sha1hex(warning.line)
  if not recent.recall('receipt', id) then
    sharing.record_warnings(run, { warning })
    recent.keep('receipt', id, 'done')
  end
end
return runs.commit(run)
