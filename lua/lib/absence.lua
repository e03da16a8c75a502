-- The reply if there is no run for the request to act on. Only `start`, which brings its fields, may make one.
local request = require('request')
local run = require('run')

local reply
if run.format and run.format ~= FORMAT then
  reply = { status = 'newer_format', format = run.format }
elseif not (run.format or request.fields) or request.epoch and request.epoch ~= run.epoch then
  reply = { status = 'not_found' }
end
return reply and cjson.encode(reply)
