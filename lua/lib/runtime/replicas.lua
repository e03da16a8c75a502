-- Tells whether a replica could be promoted without this primary's last writes.

-- Whether a replica follows this primary, or did lately: the one that has just left may be the new primary.
local function attached()
  local info = redis.pcall('INFO', 'replication')
  if type(info) ~= 'string' then return true end -- the server will not tell a script, so the client finds out
  return info:find('repl_backlog_active:1', 1, true) ~= nil
end

return { attached = attached }
