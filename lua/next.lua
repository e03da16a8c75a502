-- Ends a turn, and begins the lane's next one.
-- In: a report, results, checkpoint?, numbered?.
-- Out: turn, or only its number if there is nothing else to tell; stopped, done or busy.
-- Events: those of end and begin.
local admission = require('admission')
local ending = require('ending')
local report = require('report')
local request = require('request')
local results = require('results')
local store = require('store')

local ended = report.turn
local refusal, turn, attempt = ending(results)
if not refusal then refusal, turn, attempt = admission(request.numbered and ended.number + 1 or ended.next) end
if refusal then
  require('budgets').warn()
  return refusal
end
if not ended.next then ended.next, ended.changed = turn.number, true end
local has_news = attempt > 1 or next(turn.notes) or store.announced
return has_news and require('replies').admitted(turn, attempt) or turn.number
