-- The lane that the request names: its highest turn, streaks, warnings and waiting advice.
-- A streak of zero is left out. The record is saved with the rest of the call's writes.
local request = require('request')
local store = require('store')

local FIELD = 'lane:' .. request.lane
local stored = store.text[FIELD]
local lane = stored and cjson.decode(stored) or { turn = 0 }

function store.before_commit()
  if lane.turn > 0 or lane.advice then store.set(FIELD, cjson.encode(lane)) end
end

return lane
