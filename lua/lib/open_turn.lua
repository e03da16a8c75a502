-- One small record a turn, in the field LANE:NUMBER. It is what makes every call safe to resend.
--   WINNER NEXT|ID|ID... NOTES
-- WINNER is the attempt that ended the turn and NEXT the turn that its `next` began, or 0.
-- Each attempt's ID is followed by its figures once it has reported: see report.lua.
-- NOTES is a JSON object of what only some turns have: advice, checkpoints, a lease.
local request = require('request')
local store = require('store')

local last_opened

function store.save_turns()
  local write, length, turn = { 'HSET', KEYS.turns, nil, nil, nil, nil }, 2, last_opened
  while turn do
    if turn.changed then
      local record = (turn.winner and string.format('%d %d', turn.winner, turn.next or 0) or '0 0') .. turn.attempts
      if next(turn.notes) then record = record .. ' ' .. cjson.encode(turn.notes) end
      write[length + 1], write[length + 2], length = turn.field, record, length + 2
    end
    turn = turn.opened_before
  end
  if length > 2 then store.stage(write) end
end

-- Opens a turn, which is saved at the end of the call if it is marked as `changed`.
-- One with no record has no attempts; if it `is_new`, none is looked for.
return function(number, is_new)
  local field = request.lane .. string.format(':%d', number)
  local turn = { number = number, field = field, attempts = '', notes = {}, opened_before = last_opened }
  last_opened = turn
  local stored = not is_new and redis.call('HGET', KEYS.turns, field)
  if not stored then return turn end
  turn.attempts = stored:sub(4)
  if turn.attempts:find(' ', 1, true) then -- or else it has only begun, like most
    local winner, following, attempts, notes = stored:match('^(%d+) (%d+)([^{]*%w) ?(.*)')
    turn.attempts = attempts
    if winner ~= '0' then turn.winner, turn.next = winner + 0, following ~= '0' and following + 0 end
    if notes ~= '' then turn.notes = cjson.decode(notes) end
  end
  return turn
end
