-- Reads a whole hash, as a table of its fields.

local function read(key)
  local row, fields = redis.call('HGETALL', key), {}
  for i = 1, #row, 2 do
    fields[row[i]] = row[i + 1]
  end
  return fields
end

return { read = read }
