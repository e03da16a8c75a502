-- A lane's evidence, as a linked list inside one hash: exact LRU at a fixed cost for each result.
--   LANE:DIGEST        an entry: tool, error, times seen, era, failed call, older digest, newer digest
--   LANE:order         the oldest digest, the newest, and the number of entries
--   LANE:failed-CALL   the digest of that call's latest failure
-- Gists are a second list of the same form, whose names begin with `gist-`.
-- An era is the time for which the lane keeps one context.
local keys = require('runtime.keys')
local writes = require('runtime.writes')

local NONE = '-'
local NO_LINK = '----------------'
local LINK = 16 -- the length of a digest
local BOTH_LINKS = LINK + 1 + LINK
-- Redis scans a hash of up to 512 short values for every field. Padding one past 64 bytes makes it index them.
local INDEXED_FROM = 64
local PADDING = '                              '

local function read(ledger, name)
  return writes.read(keys.ledger, ledger.prefix .. name)
end

local function write(ledger, name, value)
  ledger.changes[ledger.prefix .. name] = value
end

-- Returns an entry's times seen, its era and its failed call.
local function facts(entry)
  return entry:match('^[^ ]+ [^ ]+ (%d+) (%d+) ([^ ]+)')
end

-- An entry ends with its two links, and an order begins with its two.
local function split_links(links)
  return links:sub(1, LINK), links:sub(LINK + 2, BOTH_LINKS)
end

local function link_newer(ledger, digest, newer)
  local entry = read(ledger, digest)
  write(ledger, digest, entry:sub(1, -LINK - 1) .. newer)
end

local function link_older(ledger, digest, older)
  local entry = read(ledger, digest)
  write(ledger, digest, entry:sub(1, -BOTH_LINKS - 1) .. older .. entry:sub(-LINK - 1))
end

-- The oldest entry's older link is never followed, so it is left stale, which saves a write.
local function unlink(ledger, digest, entry)
  local newer = entry:sub(-LINK)
  ledger.size = ledger.size - 1
  if digest == ledger.oldest then
    ledger.oldest = newer
    return
  end
  local older = split_links(entry:sub(-BOTH_LINKS))
  link_newer(ledger, older, newer)
  if digest == ledger.newest then ledger.newest = older else link_older(ledger, newer, older) end
end

-- `unlinked` is the entry without its links.
local function append(ledger, digest, unlinked)
  if ledger.size == 0 then
    ledger.oldest, ledger.newest = digest, NO_LINK
  else
    link_newer(ledger, ledger.newest, digest)
  end
  write(ledger, digest, unlinked .. ' ' .. ledger.newest .. ' ' .. NO_LINK)
  ledger.newest, ledger.size = digest, ledger.size + 1
end

local function evict_oldest(ledger)
  local digest = ledger.oldest
  local entry = read(ledger, digest)
  unlink(ledger, digest, entry)
  write(ledger, digest, false)
  local _, _, failed_call = facts(entry)
  if failed_call == NONE then return end
  local latest = read(ledger, 'failed-' .. failed_call)
  if latest == digest then write(ledger, 'failed-' .. failed_call, false) end
end

-- Opens the lane's evidence, or the list whose names have another `infix`.
local function open(run, infix)
  local changes = writes.changes(keys.ledger)
  local ledger = {
    prefix = run.request.lane .. (infix or ':'), changes = changes, capacity = run.state.ledger_size,
    era = run.lane.era and writes.as_text(run.lane.era) or '0', oldest = false, newest = false, size = 0,
  }
  local order = read(ledger, 'order')
  if order then
    local oldest, newest = split_links(order)
    ledger.oldest, ledger.newest, ledger.size = oldest, newest, order:sub(BOTH_LINKS + 1) + 0
  end
  return ledger
end

local function is_of_this_era(ledger, entry)
  if not entry then return false end
  local _, era = facts(entry)
  return era == ledger.era
end

-- Notes a call's latest failure. Returns whether it has failed before in this era.
local function note_failure(ledger, result, is_known)
  local latest = read(ledger, 'failed-' .. result.call)
  if latest == result.evidence then return is_known end
  write(ledger, 'failed-' .. result.call, result.evidence)
  return is_of_this_era(ledger, latest and read(ledger, latest))
end

-- Enters a result. Returns how often its evidence has now been seen, whether that is for the first time in this era,
-- and whether the result is news: for a success that is the same, and for a failure, that this call fails at all.
local function enter(ledger, result)
  local digest, seen, era = result.evidence, 1, nil
  local entry = read(ledger, digest)
  if entry then
    seen, era = facts(entry)
    seen = seen + 1
    unlink(ledger, digest, entry)
  end
  local is_known = era == ledger.era
  local has_precedent = is_known
  if result.error then has_precedent = note_failure(ledger, result, is_known) end

  append(ledger, digest, result.tool .. ' ' .. (result.error or NONE) .. ' ' .. (entry and writes.as_text(seen) or '1')
    .. ' ' .. ledger.era .. ' ' .. (result.error and result.call or NONE))
  if ledger.size > ledger.capacity then evict_oldest(ledger) end
  return seen, not is_known, not has_precedent
end

local function save(ledger)
  local size = string.format('%d', ledger.size) .. (ledger.size < INDEXED_FROM and '' or PADDING)
  write(ledger, 'order', ledger.oldest .. ' ' .. ledger.newest .. ' ' .. size)
end

return { open = open, enter = enter, save = save }
