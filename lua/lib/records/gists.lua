-- The gists that a lane has seen, where they differ from their evidence, and the digests of its answers.
local ledgers = require('records.ledger')

-- Returns whether the lane sees it for the first time in this era.
local function enter(run, gist)
  local ledger = ledgers.open(run, ':gist-')
  local _, is_unseen = ledgers.enter(ledger, { evidence = gist, tool = '-' })
  ledgers.save(ledger)
  return is_unseen
end

return { enter = enter }
