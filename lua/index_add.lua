-- Enters a run in the index, or makes it due sooner.
-- In: entry, due_in_ms. Out: ok, with a few `neglected` entries that no sweep has seen, for the caller to check.
local clock = require('runtime.clock')
local index = require('records.index')
local requests = require('runtime.request')

local NEGLECTED_AFTER_MS = 3600 * 1000

local request, now = requests.read(), clock.now()
local entry = request.entry

-- Where nobody sweeps, this keeps expired runs from piling up: each new run checks two old ones.
local neglected = index.due_by(now - NEGLECTED_AFTER_MS, 2)
for _, old in ipairs(neglected) do
  index.put(old, now)
end
-- The score always changes, which tells a sweep that has claimed the entry to leave it alone.
index.put(entry, math.min(now + request.due_in_ms, (index.due_at(entry) or math.huge) - 1))
-- Refuses a user who could never take the entry out. Last, as a full Redis refuses only a first write that can grow.
index.remove('')
return index.commit({ status = 'ok', neglected = #neglected > 0 and neglected or nil })
