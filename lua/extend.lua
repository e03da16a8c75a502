-- Raises limits of a live run: all that are asked for, or none.
-- In: id, limits (each with its name, field and value, and how that is shown). Out: ok, stopped or refused.
-- Events: extended, warning, terminated.
local request = require('request')
local run = require('run')
local store = require('store')

local function extend()
  for _, limit in ipairs(request.limits) do
    local current = run[limit.field]
    if not current or limit.value < current then
      local fault = current and ' is below the limit that the run has' or ' would limit what has no limit'
      local message = limit.name .. fault .. '; extend only raises limits'
      return { status = 'refused', message = message }
    end
  end

  local raised = {}
  for _, limit in ipairs(request.limits) do
    if limit.value > run[limit.field] then
      store.set(limit.field, limit.value)
      raised[limit.name] = limit.shown
    end
  end
  if not next(raised) then return end
  require('events').record('extended', nil, raised)

  require('budgets').rearm()
  if raised.max_attempts and require('warned').has('attempts') then require('warned').set('attempts', false) end
end

return require('once')(extend)
