-- What a run remembers of its latest 10,000 things of a kind, as a queue that is linked inside `turns`.
--   KIND ID    its value, and then the id that came next, if one has
--   KIND       the oldest id, the newest, and their number
local keys = require('runtime.keys')
local writes = require('runtime.writes')

local KEPT = 10000

local function recall(kind, id)
  local entry = writes.read(keys.turns, kind .. ' ' .. id)
  return entry and entry:match('%S+')
end

local function keep(kind, id, value)
  local changes = writes.changes(keys.turns)
  local oldest, newest, size = (writes.read(keys.turns, kind) or ''):match('(%S+) (%S+) (%d+)')
  if newest then changes[kind .. ' ' .. newest] = recall(kind, newest) .. ' ' .. id end
  changes[kind .. ' ' .. id], size = writes.as_text(value), (size or 0) + 1
  if size > KEPT then
    local field = kind .. ' ' .. oldest
    oldest, size = writes.read(keys.turns, field):match(' (%S+)'), size - 1
    changes[field] = false
  end
  changes[kind] = string.format('%s %s %d', oldest or id, id, size)
end

return { recall = recall, keep = keep }
