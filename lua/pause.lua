-- Stops the run's clock while a lane waits for a person.
-- In: id. Out: ok or stopped. Events: paused, warning, terminated.
local once = require('turns.once')
local pauses = require('rules.pauses')
local runs = require('records.run')

local function pause(run)
  pauses.pause(run)
end

local run, refusal = runs.load()
if not run then return refusal end
return runs.commit(run, once.apply(run, pause))
