-- What the two stall rules share: a warning that stands until cleared, then a stop.
-- Warnings are numbered per lane, and a turn notes how many had fired when it began.
local lane = require('lane')
local run = require('run')

local function standing(reason)
  return lane.warnings and lane.warnings[reason]
end

-- Judges a streak that `turn` has just added to. `finding` is the advice it would give.
local function judge(turn, finding, warn_at, stop_at)
  local reason, streak = finding.kind, finding.count
  local warning = standing(reason)
  local was_told = not warn_at or (warning and warning <= (turn.notes.warnings_seen or 0))
  if stop_at and streak >= stop_at and was_told then
    require('verdict').stop('stuck', reason)
  elseif warn_at and streak >= warn_at and not warning then
    return finding
  end
end

local function warn(finding)
  if not finding or run.verdict then return end
  lane.warnings_fired = (lane.warnings_fired or 0) + 1
  lane.warnings = lane.warnings or {}
  lane.warnings[finding.kind] = lane.warnings_fired
  local details = { tool = finding.tool, count = finding.count, error = finding.error }
  require('events').record('warning', finding.kind, details)
  require('advice').queue(finding)
end

local function clear(reason)
  if not standing(reason) then return end
  lane.warnings[reason] = nil
  if not next(lane.warnings) then lane.warnings = nil end
  require('advice').withdraw(reason)
  require('events').record('warning_cleared', reason)
end

return { standing = standing, judge = judge, warn = warn, clear = clear }
