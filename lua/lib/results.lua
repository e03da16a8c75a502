-- Reads a turn's tool results, and puts what they show to the stall rules.
local lane = require('lane')
local ledger = require('ledger')
local repeats = require('repeats')
local request = require('request')
local run = require('run')
local store = require('store')

return function(turn)
  local results = request.results
  if not results then return end -- the turn ran unguarded
  if results[1] then ledger(results) end

  local discovery, answer, failures
  for i = 1, #results do
    local result = results[i]
    repeats(result)
    local is_news = not (result.is_old or result.never_progress)
    if not result.error then
      discovery = discovery or is_news
    elseif not (result.poll and result.error == 'timeout') then
      failures = failures or {}
      failures[#failures + 1] = result
      answer = answer or (is_news and result.scoped_by_call)
    end
  end
  local made_progress = discovery or answer

  -- `main` has reason to wait if another lane made progress since it last ended a turn.
  local is_supervising = request.lane == 'main' and run.sub_lane_progressed
  if is_supervising then store.set('sub_lane_progressed', false) end
  if request.lane ~= 'main' and made_progress then store.set('sub_lane_progressed', '1') end

  local root_cause_warning, no_progress_warning
  if failures and not discovery then
    root_cause_warning = require('root_cause').strike(turn, failures)
  elseif discovery and lane.strikes then
    require('root_cause').clear()
  end

  if run.verdict then
    return
  elseif not made_progress then
    no_progress_warning = require('no_progress').count(turn, results, is_supervising)
  elseif lane.no_progress or lane.waits then
    require('no_progress').reset()
  end

  -- Only now, as a call that stops the run gives no warning.
  if root_cause_warning or no_progress_warning then
    require('stalls').warn(root_cause_warning)
    require('stalls').warn(no_progress_warning)
  end
end
