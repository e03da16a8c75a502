-- The run's capped event log. Each event also goes back to the one caller that caused it.
local request = require('request')
local store = require('store')

local KEPT = 1000

local function record(kind, reason, details)
  if not store.announced then
    redis.call('LLEN', store.EVENTS) -- a key of another type must fail before any write
    store.announced = {}
  end
  store.set('events', store.run.events + 1)
  local event = {
    sequence = store.run.events, kind = kind, reason = reason, details = details,
    lane = not request.whole_run and request.lane or nil, turn = request.number,
    at_ms = store.now, worker = request.worker,
  }
  table.insert(store.announced, event)
  store.stage({ 'RPUSH', store.EVENTS, cjson.encode(event) })
  if event.sequence > KEPT then
    store.stage({ 'LTRIM', store.EVENTS, -KEPT, -1 })
  end
end

-- Tells the fleet's watchers of this call's warnings and verdict, on the channel PREFIX:events.
local function publish()
  for _, event in ipairs(store.announced) do
    if event.kind == 'warning' or event.kind == 'terminated' then
      local notice = { run_id = store.text.id, labels = cjson.decode(store.text.labels), event = event }
      -- A user who may not publish is still guarded.
      redis.pcall('PUBLISH', store.STATE:match('^[^{]*') .. 'events', cjson.encode(notice))
    end
  end
end

return { record = record, publish = publish }
