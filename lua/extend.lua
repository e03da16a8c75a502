-- Raises limits of a live run: all that are asked for, or none.
-- In: id, limits (each with its name, field and value). Out: ok, stopped or refused.
-- Events: extended, warning, terminated.
local request = require('request')
local store = require('store')

local function extend()
  for _, limit in ipairs(request.limits) do
    local current = store.run[limit.field]
    if not current or limit.value < current then
      local fault = current and ' is below the limit that the run has' or ' would limit what has no limit'
      local message = limit.name .. fault .. '; extend only raises limits'
      return { status = 'refused', message = message }
    end
  end

  local raised = {}
  for _, limit in ipairs(request.limits) do
    if limit.value > store.run[limit.field] then
      store.set(limit.field, limit.value)
      raised[limit.name] = limit.shown
    end
  end
  if not next(raised) then return end
  require('events').record('extended', nil, raised)

  local limits, warnings = require('limits'), require('budget_warnings')
  limits.each(function(reason, used, limit)
    if not limits.is_near(used, limit) then warnings.rearm(reason) end
  end)
  if raised.max_attempts then warnings.rearm('attempts') end
end

return require('transition')(function()
  return require('once')(extend)
end)
