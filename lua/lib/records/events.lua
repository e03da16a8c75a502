-- The run's capped event log. Each event also goes back to the one caller that caused it, if that wants it.
local keys = require('runtime.keys')
local states = require('records.state')
local writes = require('runtime.writes')

local KEPT = 1000

local function record(run, kind, reason, details)
  if #run.events == 0 then redis.call('LLEN', keys.events) end -- a key of another type must fail before any write
  states.add(run.state, 'events', 1)
  local event = {
    sequence = run.state.events, kind = kind, reason = reason, details = details,
    lane = run.named_lane, turn = run.turn_number, at_ms = run.now, worker = run.request.worker,
  }
  table.insert(run.events, event)
  writes.stage('RPUSH', keys.events, cjson.encode(event))
  if event.sequence > KEPT then writes.stage('LTRIM', keys.events, -KEPT, -1) end
end

-- Tells the fleet's watchers of this call's warnings and stops, on the channel PREFIX:events.
local function publish(run)
  for _, event in ipairs(run.events) do
    if event.kind == 'warning' or event.kind == 'lane_stopped' or event.kind == 'terminated' then
      local channel, labels = keys.state:match('^[^{]*') .. 'events', states.text(run.state, 'labels') or '{}'
      local notice = { run_id = states.text(run.state, 'id'), labels = cjson.decode(labels), event = event }
      redis.pcall('PUBLISH', channel, cjson.encode(notice)) -- a user who may not publish is still guarded
    end
  end
end

return { record = record, publish = publish }
