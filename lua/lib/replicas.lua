-- Whether a replica follows this primary, and so could be promoted without our last writes.

-- Returns true or false, or nil if this user may not ask.
local function attached()
  local info = redis.pcall('INFO', 'replication')
  if type(info) == 'string' then
    return info:find('state=online', 1, true) ~= nil
  elseif info.err:lower():find('unknown') then
    return false -- fakeredis
  end
end

return { attached = attached }
