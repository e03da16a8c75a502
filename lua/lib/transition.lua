-- The frame of every script: find the run, decide, write, reply in JSON.
local request = require('request')
local store = require('store')

local FORMAT = 1

-- `decide` returns the reply. `create`, if given, makes a run that does not exist.
return function(decide, create)
  local format = store.run.format
  if not format and create then
    create(FORMAT)
  elseif not format or (request.epoch and request.epoch ~= store.text.epoch) then
    return cjson.encode({ status = 'not_found' })
  elseif format > FORMAT then
    return cjson.encode({ status = 'newer_format', format = format })
  end

  local reply = decide() or { status = 'ok' }
  store.commit()
  if store.announced then
    reply.events, reply.labels = store.announced, store.text.labels
    require('events').publish()
  end
  return cjson.encode(reply)
end
