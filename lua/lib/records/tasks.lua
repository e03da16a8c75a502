-- A lane that a task queue drives has `task` in its record, its message in `tasks`, and an entry in `due`, which is
-- scored by when a sweep should next look at it. All three go when the lane ends.
local keys = require('runtime.keys')
local writes = require('runtime.writes')

-- With no time, no sweep looks at the lane.
local function look_at(run, at_ms)
  writes.stage('ZADD', keys.due, at_ms and writes.as_text(at_ms) or '+inf', run.request.lane)
end

-- A lane that has a task already keeps all else that is known of it, such as being parked.
local function store(run, name, payload, resend_ms)
  redis.call('HLEN', keys.tasks) -- a key of another type must fail before any write
  redis.call('ZCARD', keys.due)
  local task = run.lane.task or { heard_at_ms = run.now, resumes_seen = run.state.resumes or 0 }
  run.lane.task, run.state.has_tasks, task.name, task.resend_ms = task, 1, name, resend_ms
  if payload then writes.changes(keys.tasks)[run.request.lane] = payload end
  look_at(run, resend_ms and task.parked ~= 'pause' and run.now + resend_ms)
end

local function payload(run)
  return writes.read(keys.tasks, run.request.lane) or nil
end

local function remove(run)
  run.lane.task = nil
  writes.stage('HDEL', keys.tasks, run.request.lane)
  writes.stage('ZREM', keys.due, run.request.lane)
end

-- Whether a lane besides the request's has a task, and so is unfinished.
local function any_other(run)
  return redis.call('ZCARD', keys.due) > (run.lane.task and 1 or 0)
end

local function lanes_due(by_ms, most)
  return redis.call('ZRANGEBYSCORE', keys.due, '-inf', writes.as_text(by_ms), 'LIMIT', 0, most)
end

-- When the first lane is due, of those that were not due `by_ms`.
local function first_due_after(by_ms)
  local after = '(' .. writes.as_text(by_ms)
  local _, at_ms = unpack(redis.call('ZRANGEBYSCORE', keys.due, after, '(+inf', 'WITHSCORES', 'LIMIT', 0, 1))
  return tonumber(at_ms or math.huge)
end

return {
  store = store, payload = payload, remove = remove, look_at = look_at,
  any_other = any_other, lanes_due = lanes_due, first_due_after = first_due_after,
}
