-- The lane that the request names: its highest turn, streaks, warnings and waiting advice.
-- A streak of zero is left out. The record is saved with the rest of the call's writes.
local store = require('store')

local stored = store.text['lane:' .. require('request').lane]
store.lane = stored and cjson.decode(stored) or { turn = 0 }
return store.lane
