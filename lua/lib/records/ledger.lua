-- A lane's evidence, as a linked list inside one hash: exact LRU at a fixed cost for each result.
--   LANE:DIGEST        an entry: tool, error, times seen, era, failed call, older digest, newer digest
--   LANE:order         the oldest digest, the newest, and the number of entries
--   LANE:failed-CALL   the digest of that call's latest failure
-- Gists are a second list of the same form, whose names begin with `gist-`.
-- An era is the time for which the lane keeps one context.
local keys = require('runtime.keys')
local writes = require('runtime.writes')

local NONE, NO_LINK = '-', '----------------'
local INDEXED_FROM = 64

local function read(ledger, name)
  return writes.read(keys.ledger, ledger.prefix .. name)
end

local function write(ledger, name, value)
  ledger.changes[ledger.prefix .. name] = value
end

local function get(ledger, digest)
  local stored = digest and read(ledger, digest)
  if not stored then return nil end
  local tool, code, seen, era, failed_call, older, newer = stored:match('(%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+)')
  return {
    digest = digest, tool = tool, error = code, seen = seen, era = era, failed_call = failed_call,
    older = older, newer = newer,
  }
end

local function put(ledger, entry)
  write(ledger, entry.digest, string.format('%s %s %d %d %s %s %s',
    entry.tool, entry.error, entry.seen, entry.era, entry.failed_call, entry.older, entry.newer))
end

-- The newer link is an entry's last word, and all links have one length.
local function link_newer(ledger, digest, newer)
  write(ledger, digest, read(ledger, digest):sub(1, -#NO_LINK - 1) .. newer)
end

-- The oldest entry's older link is never followed, so it is left stale, which saves a write.
local function unlink(ledger, entry)
  ledger.size = ledger.size - 1
  if entry.digest == ledger.oldest then
    ledger.oldest = entry.newer
    return
  end
  link_newer(ledger, entry.older, entry.newer)
  if entry.digest == ledger.newest then
    ledger.newest = entry.older
  else
    local newer = get(ledger, entry.newer)
    newer.older = entry.older
    put(ledger, newer)
  end
end

local function append(ledger, entry)
  if ledger.size == 0 then
    ledger.oldest, ledger.newest = entry.digest, NO_LINK
  else
    link_newer(ledger, ledger.newest, entry.digest)
  end
  entry.older = ledger.newest
  put(ledger, entry)
  ledger.newest, ledger.size = entry.digest, ledger.size + 1
end

local function evict_oldest(ledger)
  local entry = get(ledger, ledger.oldest)
  unlink(ledger, entry)
  write(ledger, entry.digest, false)
  if entry.failed_call ~= NONE and read(ledger, 'failed-' .. entry.failed_call) == entry.digest then
    write(ledger, 'failed-' .. entry.failed_call, false)
  end
end

-- Opens the lane's evidence, or the list whose names have another `infix`.
local function open(run, infix)
  local prefix = run.request.lane .. (infix or ':')
  local oldest, newest, size = (writes.read(keys.ledger, prefix .. 'order') or ''):match('^(%S+) (%S+) (%d+)')
  return {
    prefix = prefix, changes = writes.changes(keys.ledger), era = run.lane.era or 0,
    oldest = oldest, newest = newest, size = tonumber(size) or 0, capacity = run.state.ledger_size,
  }
end

-- Enters a result. Returns how often its evidence has now been seen, whether that is for the first time in this era,
-- and whether the result is news: for a success that is the same, and for a failure, that this call fails at all.
local function enter(ledger, result)
  local known = get(ledger, result.evidence)
  local precedent = known
  if result.error then
    precedent = get(ledger, read(ledger, 'failed-' .. result.call))
    write(ledger, 'failed-' .. result.call, result.evidence)
  end

  local seen = known and known.seen + 1 or 1
  if known then unlink(ledger, known) end
  append(ledger, {
    digest = result.evidence, tool = result.tool, error = result.error or NONE, seen = seen, era = ledger.era,
    failed_call = result.error and result.call or NONE, older = NO_LINK, newer = NO_LINK,
  })
  if ledger.size > ledger.capacity then evict_oldest(ledger) end
  local is_unseen = not (known and tonumber(known.era) == ledger.era)
  return seen, is_unseen, not (precedent and tonumber(precedent.era) == ledger.era)
end

local function save(ledger)
  -- Redis scans a hash of up to 512 short values for every field. Padding one past 64 bytes makes it index them.
  local layout = ledger.size < INDEXED_FROM and '%s %s %d' or '%s %s %-31d'
  write(ledger, 'order', string.format(layout, ledger.oldest, ledger.newest, ledger.size))
end

return { open = open, enter = enter, save = save }
