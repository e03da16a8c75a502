-- On a cluster, a run's script can't reach the shared counters. It numbers what it owes them in the field `owed`,
-- and the client takes that to settle.lua. Entries stay until a later call says that they are `posted`.
local plans = require('records.plan')
local states = require('records.state')

local LONGEST = 16

local function unposted(run)
  local entries, posted = {}, run.request.posted
  local last = posted and posted.epoch == run.epoch and posted.serial or 0
  for _, entry in ipairs(cjson.decode(states.text(run.state, 'owed') or '[]')) do
    if entry.serial > last then table.insert(entries, entry) end
  end
  return entries
end

local function save(run, entries)
  run.state.owed = #entries > 0 and cjson.encode(entries)
end

local function append(run, entry)
  -- A run that has ended may have left the index, where a sweep would find what it owes.
  if run.verdict and entry.spend and not run.request.has_entry then
    run.instead = run.instead or { status = 'needs_entry', epoch = run.epoch }
  end
  local entries = unposted(run)
  states.add(run.state, 'owed_entries', 1)
  entry.serial = run.state.owed_entries
  table.insert(entries, entry)
  save(run, entries)
end

local function trim(run)
  save(run, unposted(run))
end

-- Adds to a reply what the client is to settle: the entries, and the question that the call has for the counters.
local function attach(run, reply, ttl_ms)
  if run.instead then run.state.owed = nil end -- this call's own entries will not be written
  local entries, question = unposted(run), run.question
  if #entries == 0 and not question then return end
  local plan, periods
  if question then plan, periods = plans.load(run) else plan = cjson.decode(run.plan_text) end
  reply.owed = {
    epoch = run.epoch,
    -- Entries that have been posted must not outlast the record of that, as they might in a long pause.
    needs_trim = #entries > 0 and (#entries > LONGEST or run.request.is_sweep or run.state.paused_at_ms) and true,
    bill = cjson.encode({
      epoch = run.epoch, ttl_ms = ttl_ms, warn_at = tonumber(run.state.warn_at), plan = plan,
      entries = entries, question = question, periods = periods,
    }),
  }
end

return { append = append, trim = trim, attach = attach }
