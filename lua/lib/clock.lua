-- The run's clock: the milliseconds since its start, less pauses.
local run = require('run')
local store = require('store')

local elapsed = (run.paused_at_ms or store.now) - run.started_at_ms - run.paused_ms
return elapsed > 0 and elapsed or 0
