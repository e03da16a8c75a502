-- Reads a turn's tool results, and puts what they show to the stall rules.
local lane = require('lane')
local request = require('request')
local store = require('store')

local function weigh(results)
  local shown = { failures = {}, only_polls = #results > 0, only_successes = #results > 0, discovery = false }
  if #results == 0 then return shown end
  local ledger, check_repeats = require('ledger'), require('repeats')
  for i = 1, #results do
    local result = results[i]
    local seen, is_news = ledger.see(result)
    check_repeats(result, seen)
    is_news = is_news and not result.never_progress
    if not result.error then
      shown.discovery = shown.discovery or is_news
    elseif not (result.poll and result.error == 'timeout') then
      table.insert(shown.failures, result)
      shown.answer = shown.answer or (is_news and result.scoped_by_call)
    end
    shown.only_polls = shown.only_polls and result.poll
    shown.only_successes = shown.only_successes and not result.error
  end
  ledger.save()
  return shown
end

-- Whether `main` has reason to wait: another lane made progress since it last ended a turn.
local function others_advanced(made_progress)
  if request.lane ~= 'main' then
    if made_progress then store.set('sub_lane_progressed', 1) end
  elseif store.run.sub_lane_progressed then
    store.set('sub_lane_progressed', false)
    return true
  end
end

return function(turn)
  local results = request.results
  if not results then return end -- the turn ran unguarded
  local shown = weigh(results)
  local made_progress = shown.discovery or shown.answer
  local supervising = others_advanced(made_progress)
  local root_cause_warning, no_progress_warning

  if #shown.failures > 0 and not shown.discovery then
    root_cause_warning = require('root_cause').strike(turn, shown.failures)
  elseif shown.discovery and lane.strikes then
    require('root_cause').clear()
  end

  if store.text.verdict then
    return
  elseif not made_progress then
    local is_wait = (shown.only_polls and #shown.failures == 0) or (shown.only_successes and supervising)
    no_progress_warning = require('no_progress').count(turn, is_wait, results[1] and results[#results].tool)
  elseif lane.no_progress or lane.waits then
    require('no_progress').reset()
  end

  -- Only now, as a call that stops the run gives no warning.
  if root_cause_warning or no_progress_warning then
    require('stalls').warn(root_cause_warning)
    require('stalls').warn(no_progress_warning)
  end
end
