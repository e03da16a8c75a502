-- The run's capped event log. Each event also goes back to the one caller that caused it.
local keys = require('runtime.keys')
local states = require('records.state')
local writes = require('runtime.writes')

local KEPT = 1000
local NOTICES = { warning = true, lane_stopped = true, terminated = true }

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
local function publish(run, labels)
  local channel = keys.state:match('^[^{]*') .. 'events'
  for _, event in ipairs(run.events) do
    if NOTICES[event.kind] then
      local notice = { run_id = states.text(run.state, 'id'), labels = cjson.decode(labels), event = event }
      redis.pcall('PUBLISH', channel, cjson.encode(notice)) -- a user who may not publish is still guarded
    end
  end
end

return { record = record, publish = publish }
