-- The run's capped event log. Each event also goes back to the one caller that caused it.
local request = require('request')
local run = require('run')
local store = require('store')
local text = require('text')

local KEPT = 1000

local function record(kind, reason, details)
  if not store.announced then
    redis.call('LLEN', KEYS.events) -- a key of another type must fail before any write
    store.announced = {}
  end
  store.add('events', 1)
  local event = {
    sequence = run.events, kind = kind, reason = reason, details = details,
    lane = not request.whole_run and request.lane or nil, turn = request.number,
    at_ms = store.now, worker = request.worker,
  }
  table.insert(store.announced, event)
  store.stage({ 'RPUSH', KEYS.events, cjson.encode(event) })
  if event.sequence > KEPT then
    store.stage({ 'LTRIM', KEYS.events, -KEPT, -1 })
  end
end

-- Tells the fleet's watchers of this call's warnings and verdict, on the channel PREFIX:events.
local function publish()
  for _, event in ipairs(store.announced) do
    if event.kind == 'warning' or event.kind == 'terminated' then
      local notice = { run_id = text('id'), labels = cjson.decode(text('labels')), event = event }
      -- A user who may not publish is still guarded.
      redis.pcall('PUBLISH', KEYS.state:match('^[^{]*') .. 'events', cjson.encode(notice))
    end
  end
end

return { record = record, publish = publish }
