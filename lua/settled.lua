-- On a cluster: tells a run what settle.lua has posted, and the warnings that this earned.
-- In: id, posted, warnings?, is_sweep. Out: ok. Events: warning.
local journal = require('records.journal')
local receipts = require('records.receipts')
local runs = require('records.run')
local sharing = require('turns.sharing')

local run, refusal = runs.load()
if not run then return refusal end

journal.trim(run)
if run.request.warnings and not receipts.recall(run) then
  sharing.record_warnings(run, run.request.warnings)
  receipts.keep(run, 'done')
end
return runs.commit(run)
