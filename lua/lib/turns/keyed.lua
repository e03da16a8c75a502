-- Charges with the same key count once in a run, whoever reports them.
local recent = require('records.recent')
local states = require('records.state')
local totals = require('records.totals')

-- Adds the request's keyed charges to the run, and to the sums in `charged`. Notes in `run.duplicates` those whose
-- key another charge has taken, so that their caller does not count them either.
local function charge(run, charged)
  for _, item in ipairs(run.request.keyed) do
    local owner = recent.recall('key', item.key)
    if not owner then
      recent.keep('key', item.key, item.id)
      for _, counter in ipairs(totals.COUNTERS) do
        if item[counter] then
          states.add(run.state, counter, item[counter])
          charged[counter] = (charged[counter] or 0) + item[counter]
        end
      end
      charged.unpriced, charged.keyed = charged.unpriced or item.unpriced, charged.keyed or {}
      table.insert(charged.keyed, item)
    elseif owner ~= item.id then
      run.duplicates = run.duplicates or {}
      table.insert(run.duplicates, item.id)
    end
  end
end

return { charge = charge }
