-- Loads the run at the start of a call, and commits the call's changes at its end.
local BUDGETS = require('records.budgets')
local clock = require('runtime.clock')
local keys = require('runtime.keys')
local requests = require('runtime.request')
local states = require('records.state')
local turns = require('records.turns')
local writes = require('runtime.writes')

local FORMAT = 2
local PAUSED_TTL_MS = 30 * 24 * 3600 * 1000

-- The budgets that a call can move: those that it reports, and the limited ones that any turn uses.
local function budgets_in_play(request, state)
  local in_play = {}
  for i = 1, #BUDGETS do
    local budget = BUDGETS[i]
    if request[budget.counter] or budget.every_turn and state[budget.limit] then in_play[#in_play + 1] = budget end
  end
  return in_play
end

-- Returns the run, whether it exists or not; or else nil and the reply, if its format is newer than ours.
local function open()
  local request = requests.read()
  local format, epoch, verdict, lane, checkpoint = unpack(redis.call('HMGET', keys.state,
    'format', 'epoch', 'verdict', 'lane:' .. request.lane, 'checkpoint:' .. request.lane))
  if format and (tonumber(format) or math.huge) > FORMAT then
    return nil, cjson.encode({ status = 'newer_format', format = format })
  end

  local state, now = states.load(), clock.now()
  lane = lane and cjson.decode(lane) or {}
  lane.turn = lane.turn or 0
  return {
    request = request,
    now = now,
    exists = format ~= false,
    epoch = epoch,
    verdict = verdict,
    elapsed_ms = clock.elapsed(state, now),
    state = state,
    budgets = budgets_in_play(request, state),
    -- The request's lane: its highest turn, streaks, warnings and waiting advice. What is zero is left out.
    lane = lane,
    checkpoint = checkpoint,
    -- Where this call's events and verdict happen.
    named_lane = not request.whole_run and request.lane or nil,
    turn_number = request.number,
    -- The turns that this call has opened, and the events that it has caused.
    turns = {},
    events = {},
    -- The number of the attempt that is asking to begin, unless it is its turn's first.
    repeated_attempt = false,
  }
end

-- Returns the run that the request names; or else nil and the reply that refuses the request.
local function load()
  local run, refusal = open()
  if run and not requests.is_for_run(run.request, run.exists, run.epoch) then return nil, requests.NOT_FOUND end
  return run, refusal
end

local function save(run)
  local state, lane = run.state, run.lane
  if lane.turn > 0 or lane.advice then state['lane:' .. run.request.lane] = cjson.encode(lane) end
  state.last_seen_ms, state.last_worker = run.now, run.request.worker
  writes.apply(keys.state, state)
  local ttl = writes.as_text(math.max(state.ttl_ms, state.paused_at_ms and PAUSED_TTL_MS or 0))
  for _, key in pairs(keys) do
    redis.call('PEXPIRE', key, ttl)
  end
end

-- Makes the call's writes, if it has any, and returns its reply, which is `ok` unless one is given.
local function commit(run, reply)
  turns.save(run)
  if next(run.state) or writes.any() then save(run) end
  reply = reply or { status = 'ok' }
  reply.duplicates = run.duplicates
  if #run.events > 0 or run.request.wants_labels then reply.labels = states.text(run.state, 'labels') or '{}' end
  if #run.events > 0 then
    reply.events = run.events
    require('records.events').publish(run, reply.labels)
  end
  return cjson.encode(reply)
end

return { FORMAT = FORMAT, open = open, load = load, commit = commit }
