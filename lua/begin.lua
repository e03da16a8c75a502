-- Admits a turn.
-- In: id, number?, lease_ms?, reserve?, hold_ms?, tools?. Out: turn, stopped, lane_stopped, done, busy or budget_spent.
-- Events: paused, resumed, warning, advice, terminated.
local admission = require('turns.admission')
local receipts = require('records.receipts')
local runs = require('records.run')
local sharing = require('turns.sharing')
local tool_rules = require('records.tool_rules')
local weights = require('records.weights')

local run, refusal = runs.load()
if not run then return refusal end

local request = run.request
request.reserve = request.reserve and weights.of(request.reserve, run.state)
-- Without a number, only the request's id can tell a resend which turn it was given.
local number = request.number or tonumber(receipts.recall(run))
local reply = admission.admit(run, number)
if reply.status == 'turn' then
  if not number then receipts.keep(run, reply.number) end
  if request.tools then tool_rules.set_for_lane(run, request.tools) end
  -- A worker that has joined by id needs these for the turn's later calls.
  tool_rules.add_to(run, reply).epoch = run.epoch
elseif request.reserve and request.answer and not next(request.answer) then
  sharing.move_hold(run, request.reserve, nil) -- which the counters' shard took for nothing
end
return runs.commit(run, reply)
