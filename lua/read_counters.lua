-- Reads hashes of shared budgets: definitions or counters. Out: ok, with Redis's time and each hash, by its position.
local clock = require('runtime.clock')

local hashes = {}
for position, key in ipairs(KEYS) do
  local row, fields = redis.call('HGETALL', key), {}
  for i = 1, #row, 2 do
    fields[row[i]] = row[i + 1]
  end
  if #row > 0 then hashes[tostring(position)] = fields end
end
return cjson.encode({ status = 'ok', now_ms = clock.now(), hashes = next(hashes) and hashes or nil })
