-- Before version 7, Redis can't be asked what a user may do. So the commands are tried on a key that is never kept.

local function try(commands)
  -- The braces keep it in the slot of a key that has no hash tag, such as the index.
  local scratch, tried = KEYS[1] .. ':scratch:{' .. KEYS[1] .. '}', {}
  redis.call('ZADD', scratch, 'XX', 0, '') -- first, as a full Redis refuses only a first write that can grow
  redis.call('HDEL', scratch, '')
  redis.call('PEXPIRE', scratch, 1)
  if #commands > 0 then redis.call('DEL', scratch) end
  for _, command in ipairs(commands) do
    if not tried[command[1]] then
      tried[command[1]] = true
      redis.call(command[1], scratch, unpack(command, 3))
      redis.call('DEL', scratch)
    end
  end
end

return { try = try }
