-- Admits a turn.
-- In: id, lane, number?, lease_ms?, reserve?, hold_ms?. Out: turn, stopped, done or busy.
-- Events: resumed, warning, advice, terminated.
local admission = require('admission')
local replies = require('replies')
local request = require('request')
local run = require('run')
local store = require('store')
local text = require('text')

-- Without a number, only the request's id can tell a resend which turn it was given.
local number = request.number or tonumber(redis.call('HGET', KEYS.turns, request.id))
local refusal, turn, attempt = admission(number)
if refusal then return refusal end
if not number then store.stage({ 'HSET', KEYS.turns, request.id, string.format('%d', turn.number) }) end
local reply = replies.admitted(turn, attempt)
reply.epoch, reply.tools, reply.error_scopes = run.epoch, text('tools'), text('error_scopes')
return reply
