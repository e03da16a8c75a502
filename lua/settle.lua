-- On a cluster: posts what a run owes its shared counters, and answers its question. Its first key is the run's record
-- in the counters' slot, which makes a resend harmless and expires with the run.
-- In: bill (from a reply of the run). Out: ok, with the serial that is `posted`, answer? and warnings?.
local clock = require('runtime.clock')
local plans = require('records.plan')
local requests = require('runtime.request')
local shared_budgets = require('rules.shared_budgets')
local writes = require('runtime.writes')

local RECORD = KEYS[1]

local request = requests.read()
local bill = cjson.decode(request.bill)
local call = { now = clock.now(), warn_at = bill.warn_at, warnings = {} }

local function post_entries()
  local field = 'posted:' .. bill.epoch
  local posted = tonumber(redis.call('HGET', RECORD, field) or 0)
  for _, entry in ipairs(bill.entries) do
    call.id = bill.epoch .. ':' .. entry.serial
    if entry.serial > posted then
      posted = entry.serial
      writes.changes(RECORD)[field] = posted
      shared_budgets.post(bill.plan, entry, call)
    elseif entry.spend then
      shared_budgets.post(bill.plan, { periods = entry.periods }, call) -- only to hear its warnings again
    end
  end
  return posted
end

-- A question may have been on its way while a period ended.
local function present_periods()
  local periods = bill.periods
  for i, budget in ipairs(bill.plan) do
    if (periods[i].ends or math.huge) <= call.now then periods[i] = plans.period_at(budget, call.now) or periods[i] end
  end
  return periods
end

local function answer_start(periods)
  call.id = RECORD
  if tonumber(redis.call('HGET', RECORD, 'counted_until_ms') or 0) > call.now then
    shared_budgets.post(bill.plan, { periods = periods }, call)
    return {}
  end
  local answer = shared_budgets.answer(bill.plan, periods, bill.question, call)
  if not next(answer) then writes.changes(RECORD).counted_until_ms = call.now + bill.ttl_ms end
  return answer
end

local reply = { status = 'ok', posted = post_entries() }
if bill.question then
  local periods = present_periods()
  reply.answer = bill.question.starts and answer_start(periods)
    or shared_budgets.answer(bill.plan, periods, bill.question, call)
end
reply.warnings = #call.warnings > 0 and call.warnings or nil
writes.stage('PEXPIRE', RECORD, writes.as_text(bill.ttl_ms))
writes.apply()
return cjson.encode(reply)
