-- The rules by which workers fingerprint results. The scripts only keep them, as JSON text.
local states = require('records.state')

local function lane_field(run)
  return 'tools:' .. run.request.lane
end

-- A sub-agent brings rules of its own for its lane.
local function set_for_lane(run, tools)
  local wanted = tools ~= '{}' and tools
  if wanted ~= states.text(run.state, lane_field(run)) then run.state[lane_field(run)] = wanted end
end

local function add_to(run, reply)
  reply.tools = states.text(run.state, 'tools') or '{}'
  reply.lane_tools = states.text(run.state, lane_field(run)) or nil
  reply.error_scopes = states.text(run.state, 'error_scopes') or '{}'
  reply.preview = run.state.preview or nil
  return reply
end

return { set_for_lane = set_for_lane, add_to = add_to }
