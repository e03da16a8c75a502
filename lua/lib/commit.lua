-- The end of every transition: makes the writes that its rules have staged, and encodes its reply.
local request = require('request')
local run = require('run')
local store = require('store')

return function(reply)
  if store.save_turns then store.save_turns() end
  local call, commands, lane = redis.call, store.commands, store.lane
  if commands[2] or commands[1][7] then -- more than the six words that store.lua begins with
    if lane and (lane.turn > 0 or lane.advice) then store.set('lane:' .. request.lane, cjson.encode(lane)) end
    local ttl = run.paused_at_ms and require('pauses').ttl() or run.ttl_ms
    for i = 1, #commands do
      call(unpack(commands[i]))
    end
    for i = 1, run.held_tokens and 5 or 4 do -- the last key is `holds`, which only a run that has reserved has
      call('PEXPIRE', KEYS[i], ttl)
    end
  end

  if type(reply) == 'number' then return reply end
  reply = reply or { status = 'ok' }
  if store.announced then
    reply.events, reply.labels = store.announced, require('text')('labels')
    require('events').publish()
  end
  return cjson.encode(reply)
end
