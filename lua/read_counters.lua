-- Reads hashes of shared budgets: definitions or counters. Out: ok, with Redis's time and each hash, by its position.
local clock = require('runtime.clock')
local hashes = require('runtime.hashes')

local found = {}
for position, key in ipairs(KEYS) do
  local fields = hashes.read(key)
  if next(fields) then found[tostring(position)] = fields end
end
return cjson.encode({ status = 'ok', now_ms = clock.now(), hashes = next(found) and found or nil })
