-- Stops the run's clock while a lane waits for a person.
-- In: id. Out: ok, stopped or lane_stopped. Events: paused, warning, terminated.
local once = require('turns.once')
local pauses = require('rules.pauses')
local runs = require('records.run')

local run, refusal = runs.load()
if not run then return refusal end
return runs.commit(run, once.apply(run, pauses.pause))
