-- Admits a turn.
-- In: id, lane, number?, lease_ms?, reserve?, hold_ms?. Out: turn, stopped, done or busy.
-- Events: resumed, warning, advice, terminated.
local request = require('request')
local store = require('store')

return require('transition')(function()
  -- Without a number, only the request's id can tell a resend which turn it was given.
  local number = request.number or tonumber(redis.call('HGET', store.TURNS, request.id))
  local reply = require('admission')(number, request.id)
  if reply.status == 'turn' then
    if not number then store.stage({ 'HSET', store.TURNS, request.id, string.format('%d', reply.number) }) end
    reply.epoch, reply.tools, reply.error_scopes = store.text.epoch, store.text.tools, store.text.error_scopes
  end
  return reply
end)
