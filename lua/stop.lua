-- Ends the run from outside, unless it has ended already.
-- In: outcome (cancelled or failed), note?. Out: verdict. Events: terminated.
local request = require('request')
local verdict = require('verdict')

verdict.declare(request.outcome)
return verdict.reply('verdict')
