-- Lets one caller sweep in each interval. Its key lasts for that interval.
-- In: id, worker, interval_ms. Out: ok, with `taken` for the caller that may sweep.
local requests = require('runtime.request')
local writes = require('runtime.writes')

local request = requests.read()
local holder = redis.call('HGET', KEYS[1], 'id')
if not holder then
  writes.stage('PEXPIRE', KEYS[1], writes.as_text(request.interval_ms))
  writes.apply(KEYS[1], { id = request.id, worker = request.worker })
end
return cjson.encode({ status = 'ok', taken = not holder or holder == request.id })
