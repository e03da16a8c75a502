-- The run's clock stands while any lane waits for a person.
local request = require('request')
local run = require('run')
local store = require('store')
local text = require('text')

local PAUSED_TTL_MS = 30 * 24 * 3600 * 1000

local function waiting_lanes()
  return cjson.decode(text('paused_lanes') or '{}')
end

local function pause()
  local lanes = waiting_lanes()
  if lanes[request.lane] then return end
  lanes[request.lane] = true
  store.set('paused_lanes', cjson.encode(lanes))
  store.set('paused_at_ms', run.paused_at_ms or store.now)
  require('events').record('paused')
end

local function lift()
  store.add('paused_ms', math.max(0, store.now - run.paused_at_ms))
  store.set('paused_at_ms', false)
  store.set('paused_lanes', false)
end

local function resume()
  if not run.paused_at_ms then return end
  lift()
  require('events').record('resumed')
end

-- A new turn shows that the request's lane waits no longer.
local function resume_lane()
  local lanes = waiting_lanes()
  if not lanes[request.lane] then return end
  lanes[request.lane] = nil
  if next(lanes) then store.set('paused_lanes', cjson.encode(lanes)) else resume() end
end

local function ttl()
  return string.format('%d', math.max(run.ttl_ms + 0, PAUSED_TTL_MS))
end

return { pause = pause, lift = lift, resume = resume, resume_lane = resume_lane, ttl = ttl }
