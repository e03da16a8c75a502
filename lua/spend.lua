-- Charges spending that belongs to no turn. It is counted after a verdict too, as it was billed.
-- In: id, lane, tokens, cost?, priced?. Out: ok or stopped. Events: warning, terminated.
local budgets = require('budgets')
local request = require('request')
local run = require('run')
local store = require('store')

local answer = redis.call('HGET', KEYS.turns, request.id)
if not answer then
  store.add('tokens', request.tokens)
  store.add('cost_nanodollars', request.cost or 0)
  if not run.verdict then
    budgets.enforce()
    budgets.require_price()
    budgets.warn()
  end
  answer = run.verdict and 'stopped' or 'done'
  store.stage({ 'HSET', KEYS.turns, request.id, answer })
end
return answer == 'stopped' and require('verdict').reply()
