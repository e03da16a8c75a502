-- Gives a run that is past its time its verdict, and finds the lanes that need a message.
-- In: id, is_sweep, tasks (a set of those that the caller can publish), by_ms? (from an earlier reply).
-- Out: ok, with `swept` if this request gave the verdict; or, for a live run, with messages, due_in_ms (when to
-- look again) and by_ms if there are more lanes to look at now. Events: terminated, republished.
local budgets = require('rules.budgets')
local messages = require('turns.messages')
local receipts = require('records.receipts')
local runs = require('records.run')
local states = require('records.state')
local tasks = require('records.tasks')
local verdict = require('rules.verdict')

local MOST_LANES, MOST_BYTES = 100, 4000000
local LONGEST_REST_MS = 3600 * 1000 -- makes up for a caller that woke a lane, and died before it told the index

local function review_lanes(run, reply)
  local by_ms, bytes = run.request.by_ms or run.now, 0
  local first_due = math.min(tasks.first_due_after(by_ms), run.now + LONGEST_REST_MS)
  local function review()
    local message, due_at = messages.review(run, run.request.tasks)
    tasks.look_at(run, due_at)
    first_due = math.min(first_due, due_at or math.huge)
    return message
  end
  for count, name in ipairs(tasks.lanes_due(by_ms, MOST_LANES + 1)) do
    if count > MOST_LANES or bytes > MOST_BYTES then
      reply.by_ms = by_ms
      break
    end
    local message = runs.in_lane(run, name, review)
    if message then
      reply.messages, bytes = reply.messages or {}, bytes + #(message.payload or '')
      table.insert(reply.messages, message)
    end
  end
  return first_due - run.now
end

-- How soon the run can be past its time, or have expired.
local function time_left(run)
  local limit = not states.text(run.state, 'shadow_verdict') and run.state.max_wall_time_ms
  return math.min(limit and limit - run.elapsed_ms or math.huge, runs.time_to_live(run)) + 1
end

local run, refusal = runs.load()
if not run then return refusal end

if not run.verdict then
  budgets.enforce(run)
  if run.verdict then receipts.keep(run, 'done') end
end
local reply = verdict.reply(run, 'ok') or { status = 'ok' }
if run.verdict then
  reply.swept = receipts.recall(run) and true or nil
else
  reply.due_in_ms = math.min(time_left(run), run.state.has_tasks and review_lanes(run, reply) or math.huge)
  -- Any call may die owing its shared counters, and only a sweep would notice.
  if run.plan_text and run.request.sharded then reply.due_in_ms = 0 end
end
return runs.commit(run, reply)
