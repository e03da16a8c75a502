-- A call on a live run that belongs to no turn. Its id is kept, so that a resend has no effect.
local request = require('request')
local run = require('run')
local store = require('store')

-- `act` may return a refusal.
return function(act)
  if redis.call('HEXISTS', KEYS.turns, request.id) == 1 then return end
  if run.verdict then return require('verdict').reply() end
  local refusal = act()
  if refusal then return refusal end
  require('budgets').enforce()
  if run.verdict then return require('verdict').reply() end
  require('budgets').warn()
  store.stage({ 'HSET', KEYS.turns, request.id, 'done' })
end
