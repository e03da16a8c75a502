-- The lane that the request names: its highest turn, streaks, warnings and waiting advice.
-- A streak of zero is left out. The record is saved with the rest of the call's writes.
local run = require('run')
local store = require('store')

store.lane = run.lane and cjson.decode(run.lane) or { turn = 0 }
return store.lane
