-- Sets a mark that lasts for a while, unless it is set. It lets one caller sweep in each interval, for example.
-- In: id, worker, for_ms. Out: ok, with whether the mark `is_ours`.
local requests = require('runtime.request')
local writes = require('runtime.writes')

local request = requests.read()
local holder = redis.call('HGET', KEYS[1], 'id')
if not holder then
  writes.stage('PEXPIRE', KEYS[1], writes.as_text(request.for_ms))
  writes.apply(KEYS[1], { id = request.id, worker = request.worker })
end
return cjson.encode({ status = 'ok', is_ours = not holder or holder == request.id })
