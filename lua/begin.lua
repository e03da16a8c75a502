-- Admits a turn.
-- In: id, number?, lease_ms?, reserve?, hold_ms?. Out: turn, stopped, done or busy.
-- Events: resumed, warning, advice, terminated.
local admission = require('turns.admission')
local answers = require('records.answers')
local runs = require('records.run')
local states = require('records.state')

local run, refusal = runs.load()
if not run then return refusal end

-- Without a number, only the request's id can tell a resend which turn it was given.
local number = run.request.number or tonumber(answers.recall(run))
local reply = admission.admit(run, number)
if reply.status == 'turn' then
  if not number then answers.keep(run, reply.number) end
  -- A worker that has joined by id needs these to fingerprint the turn's results.
  reply.epoch = run.epoch
  reply.tools = states.text(run.state, 'tools') or '{}'
  reply.error_scopes = states.text(run.state, 'error_scopes') or '{}'
end
return runs.commit(run, reply)
