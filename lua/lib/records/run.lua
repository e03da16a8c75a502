-- Loads the run at the start of a call, and commits the call's changes at its end.
local clock = require('runtime.clock')
local events = require('records.events')
local journal = require('records.journal')
local keys = require('runtime.keys')
local requests = require('runtime.request')
local states = require('records.state')
local turns = require('records.turns')
local writes = require('runtime.writes')

local FORMAT = 2
local PAUSED_TTL_MS = 30 * 24 * 3600 * 1000

-- A lane's record has its highest turn, streaks, warnings, waiting advice and task. What is zero is left out.
local function decode_lane(text)
  local lane = text and cjson.decode(text) or {}
  lane.turn = lane.turn or 0
  return lane
end

local function save_lane(run)
  local lane = run.lane
  if lane.turn > 0 or lane.advice or lane.task or lane.waiting then
    run.state['lane:' .. run.request.lane] = cjson.encode(lane)
  end
end

-- Returns the run, whether it exists or not; or else nil and the reply, if its format is newer than ours.
local function open()
  local request = requests.read()
  local format, epoch, verdict, plan_text, lane, checkpoint = unpack(redis.call('HMGET', keys.state,
    'format', 'epoch', 'verdict', 'plan', 'lane:' .. request.lane, 'checkpoint:' .. request.lane))
  local version = format and (tonumber(format) or math.huge)
  if version and version > FORMAT then return nil, cjson.encode({ status = 'newer_format', format = format }) end

  local state = states.load()
  local now = clock.now()
  return {
    request = request,
    now = now,
    format = version, -- false if there is no such run
    epoch = epoch,
    verdict = verdict,
    elapsed_ms = clock.elapsed(state, now),
    state = state,
    plan_text = plan_text, -- false unless it has shared budgets
    -- The request's lane.
    lane = decode_lane(lane),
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
  if run and not requests.is_for_run(run.request, run.format, run.epoch) then return nil, requests.NOT_FOUND end
  return run, refusal
end

-- Returns what `visit(run)` does, with the run as a request for the lane `name` would have loaded it.
local function in_lane(run, name, visit)
  local request = run.request
  local own_name, own_lane, named_lane = request.lane, run.lane, run.named_lane
  if name ~= own_name then run.lane = decode_lane(states.text(run.state, 'lane:' .. name)) end
  request.lane, run.named_lane = name, name
  local result = visit(run)
  save_lane(run)
  request.lane, run.lane, run.named_lane = own_name, own_lane, named_lane
  return result
end

-- How long the run's keys have left, as of its last sign of life.
local function time_to_live(run)
  local state = run.state
  local last_seen_ms = state.last_seen_ms or run.now
  local expires_ms = last_seen_ms + state.ttl_ms
  if state.paused_at_ms then
    expires_ms = math.max(expires_ms, last_seen_ms + PAUSED_TTL_MS, (state.keep_until_ms or 0) + state.ttl_ms)
  end
  return math.max(1, expires_ms - run.now)
end

local function renew_keys(run)
  local ttl = writes.as_text(time_to_live(run))
  redis.call('PEXPIRE', keys.state, ttl)
  redis.call('PEXPIRE', keys.ledger, ttl)
  redis.call('PEXPIRE', keys.turns, ttl)
  redis.call('PEXPIRE', keys.events, ttl)
  if run.state.held_tokens then redis.call('PEXPIRE', keys.holds, ttl) end
  if run.state.has_tasks then
    redis.call('PEXPIRE', keys.tasks, ttl)
    redis.call('PEXPIRE', keys.due, ttl)
  end
end

local function save(run)
  local state, task = run.state, run.lane.task
  -- A sweep is no sign of life, or it would keep an abandoned run for ever.
  if not run.request.is_sweep or rawget(state, 'verdict') then
    state.last_seen_ms, state.last_worker = run.now, run.request.worker
    if task and task.heard_at_ms and run.named_lane then task.heard_at_ms = run.now end
  end
  if run.request.posted then journal.trim(run) end
  save_lane(run)
  writes.apply(keys.state, state)
  renew_keys(run)
end

-- Makes the call's writes, if it has any, and returns its reply, which is `ok` unless one is given.
-- A rule that sets `run.instead` calls all that off: nothing is written, and that is the reply.
local function commit(run, reply)
  reply = run.instead or reply or { status = 'ok' }
  if run.duplicates then reply.duplicates = run.duplicates end
  local has_events = #run.events > 0 and not run.instead
  -- The client needs a verdict's event, to take the run out of the index.
  if has_events and (run.request.wants_events or run.verdict) then reply.events = run.events end
  if reply.events or run.request.wants_labels then reply.labels = states.text(run.state, 'labels') or '{}' end
  turns.save(run)
  if not run.instead and (next(run.state) or writes.any()) then save(run) end
  if run.plan_text and run.request.sharded then journal.attach(run, reply, time_to_live(run)) end
  if has_events then events.publish(run) end
  return cjson.encode(reply)
end

return { FORMAT = FORMAT, open = open, load = load, in_lane = in_lane, time_to_live = time_to_live, commit = commit }
