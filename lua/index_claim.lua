-- Takes runs that are due, and keeps other sweeps from them for a while.
-- In: most, claim_ms, by_ms? (from an earlier reply). Out: ok, with entries?, by_ms and claimed_until_ms.
local clock = require('runtime.clock')
local index = require('records.index')
local requests = require('runtime.request')

local request, now = requests.read(), clock.now()
local by_ms = request.by_ms or now
local entries = index.due_by(by_ms, request.most)
for _, entry in ipairs(entries) do
  index.put(entry, now + request.claim_ms)
end
return index.commit({
  status = 'ok', entries = #entries > 0 and entries or nil, by_ms = by_ms, claimed_until_ms = now + request.claim_ms,
})
