-- Waits: turns that learn nothing for a good reason. They leave a streak alone, up to `max_waits` times.
local tasks = require('records.tasks')

local function all(results, test)
  for _, result in ipairs(results) do
    if not test(result) then return false end
  end
  return #results > 0
end

local function succeeded(result)
  return not result.error
end

local function polled(result)
  return result.poll and (result.error or 'timeout') == 'timeout'
end

local function may_be_waiting(result)
  return not result.error or result.error == 'rate_limited' or result.sleeps
end

-- Whether a turn that is slow, or that follows a slow one, is a wait.
local function is_by_clock(results)
  return all(results, may_be_waiting)
end

local function is_wait(results, findings)
  return findings.waits_by_clock or all(results, polled) or findings.is_supervising and all(results, succeeded)
end

-- While a task drives another lane, `main` may wait for as long as the budgets allow.
local function awaits_task(run)
  return run.request.lane == 'main' and run.state.has_tasks and tasks.any_other(run)
end

-- Returns whether the turn leaves a streak alone, being a wait or `like_a_wait`. The lane's `counter` counts those.
local function excuse(run, findings, counter, like_a_wait)
  local lane, results = run.lane, run.request.results
  if awaits_task(run) and all(results, succeeded) then return true end
  if not (like_a_wait or is_wait(results, findings)) then return false end
  lane[counter] = (lane[counter] or 0) + 1
  return not run.state.max_waits or lane[counter] <= run.state.max_waits
end

return { is_by_clock = is_by_clock, excuse = excuse }
