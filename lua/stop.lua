-- Ends the run from outside, unless it has ended already.
-- In: outcome (cancelled or failed), note?. Out: verdict. Events: terminated.
local runs = require('records.run')
local verdict = require('rules.verdict')

local run, refusal = runs.load()
if not run then return refusal end

verdict.declare(run, run.request.outcome)
return runs.commit(run, verdict.reply(run, 'verdict'))
