-- Takes runs out of the index, and says when claimed ones are due again.
-- In: ended (entries), live? (each entry's due_in_ms), claimed_until_ms?. Out: ok.
local clock = require('runtime.clock')
local index = require('records.index')
local requests = require('runtime.request')

local request, now = requests.read(), clock.now()
for _, entry in ipairs(request.ended) do
  index.remove(entry)
end
for entry, due_in_ms in pairs(request.live or {}) do
  local due_at = index.due_at(entry)
  if due_at then
    local was_brought_forward = due_at ~= request.claimed_until_ms
    index.put(entry, math.min(now + math.max(1, due_in_ms), was_brought_forward and due_at or math.huge))
  end
end
return index.commit()
