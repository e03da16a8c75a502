-- Tells whether a replica could be promoted without this primary's last writes.

local function replication()
  local info = redis.pcall('INFO', 'replication')
  if type(info) == 'string' then return info end
  if info.err:lower():find('unknown') then return '' end -- fakeredis
  return redis.call('INFO', 'replication') -- raises the refusal
end

-- Whether a replica follows this primary, or did lately: the one that has just left may be the new primary.
local function attached()
  return replication():find('repl_backlog_active:1', 1, true) ~= nil
end

local function online()
  return replication():find('state=online', 1, true) ~= nil
end

return { attached = attached, online = online }
