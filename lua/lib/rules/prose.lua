-- Prose: a lane that gives an answer again has nothing new, unless another lane has had news to answer.
-- The run counts `news`, which is new gists and new answers, from the first answer outside `main` on.
local gists = require('records.gists')
local nothing_new = require('rules.nothing_new')
local stalls = require('rules.stalls')

-- A lane's `news_seen` keeps step with its own news, so it falls behind only by that of others.
local function announce(run)
  run.state.news = (run.state.news or 0) + 1
  if run.lane.news_seen then run.lane.news_seen = run.lane.news_seen + 1 end
end

-- Judges an answer that the run outlives: one that a lane pauses on, or finishes with outside `main`.
local function judge(run, turn)
  if run.format == 1 then return end
  local is_main = run.request.lane == 'main'
  local is_supervising = is_main and run.state.sub_lane_progressed
  if is_supervising then run.state.sub_lane_progressed = false end
  if gists.enter(run, run.request.text) then
    if run.state.news or not is_main then announce(run) end -- a lone chat's turns are spared the counting
    nothing_new.reset(run)
  elseif run.lane.news_seen == (run.state.news or nil) and not is_supervising then
    local warning = nothing_new.add(run, turn)
    if warning then stalls.warn(run, warning) end
  end
  run.lane.news_seen = run.state.news or nil
end

return { judge = judge, announce = announce }
