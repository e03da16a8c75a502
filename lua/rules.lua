-- Reads the rules by which a lane's results are fingerprinted, for a worker that has only a turn's token.
-- Out: ok, with tools, lane_tools?, error_scopes and preview?.
local runs = require('records.run')
local tool_rules = require('records.tool_rules')

local run, refusal = runs.load()
if not run then return refusal end
return runs.commit(run, tool_rules.add_to(run, { status = 'ok' }))
