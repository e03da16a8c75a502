-- Prose: a lane that gives an answer again has nothing new, unless another lane has had news to answer.
-- The run counts `news`, which is new gists and new answers, from the first such answer on.
local gists = require('records.gists')
local nothing_new = require('rules.nothing_new')
local stalls = require('rules.stalls')

-- A lane's `news_seen` keeps step with its own news, so it falls behind only by that of others.
local function announce(run)
  run.state.news = (run.state.news or 0) + 1
  if run.lane.news_seen then run.lane.news_seen = run.lane.news_seen + 1 end
end

-- Judges the answer with which a lane other than `main` finishes a turn.
local function judge(run, turn)
  if run.format == 1 then return end
  if gists.enter(run, run.request.text) then
    announce(run)
    nothing_new.reset(run)
  elseif run.lane.news_seen == run.state.news then
    local warning = nothing_new.add(run, turn)
    if warning then stalls.warn(run, warning) end
  end
  run.lane.news_seen = run.state.news or nil
end

return { judge = judge, announce = announce }
