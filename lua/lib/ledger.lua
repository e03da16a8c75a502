-- The lane's evidence, as a linked list inside one hash: exact LRU at a fixed cost a result.
--   LANE:DIGEST         tool, error, times seen, era, failed call, older digest, newer digest
--   LANE:order          size, oldest digest, newest digest
--   LANE:failed-CALL    the digest of that call's latest failure
-- An era is the time between two context recoveries.
local lane = require('lane')
local request = require('request')
local store = require('store')

local NONE = '-'
local KEY, PREFIX = store.LEDGER, request.lane .. ':'
local era = lane.era or 0

local size, oldest, newest = (redis.call('HGET', KEY, PREFIX .. 'order') or '0 - -'):match('(%d+) (%S+) (%S+)')
size = tonumber(size)

-- What this call has read, as it should be written back; false is absent.
local entries, failures = {}, {}

local function entry(digest)
  if entries[digest] == nil then
    local stored = redis.call('HGET', KEY, PREFIX .. digest)
    if not stored then return false end
    local name, seen, seen_in, call, older, newer = stored:match('(%S+ %S+) (%S+) (%S+) (%S+) (%S+) (%S+)')
    entries[digest] = { name = name, seen = seen, era = seen_in, call = call, older = older, newer = newer }
  end
  return entries[digest]
end

local function latest_failure(call)
  if failures[call] == nil then
    return redis.call('HGET', KEY, PREFIX .. 'failed-' .. call)
  end
  return failures[call]
end

local function is_known(found)
  return found and tonumber(found.era) == era
end

-- The oldest entry's `older` is never followed, so an eviction leaves it stale and saves a write.
local function unlink(digest, found)
  if digest == oldest then oldest = found.newer else entry(found.older).newer = found.newer end
  if digest == newest then
    newest = oldest == NONE and NONE or found.older
  elseif found.newer ~= oldest then
    entry(found.newer).older = found.older
  end
  size = size - 1
end

local function append(digest, found)
  found.older, found.newer = newest, NONE
  if newest == NONE then oldest = digest else entry(newest).newer = digest end
  entries[digest], newest, size = found, digest, size + 1
end

local function evict()
  local digest, found = oldest, entry(oldest)
  unlink(digest, found)
  entries[digest] = false
  if found.call ~= NONE and latest_failure(found.call) == digest then failures[found.call] = false end
end

-- Notes one result. Returns how often its evidence was seen, and whether it is news:
-- for a success, that this evidence is; for a failure, that this call fails at all.
local function see(result)
  local digest = result.evidence
  local found = entry(digest)
  local is_news = not is_known(found)
  if result.error then
    local failure = latest_failure(result.call)
    is_news = not (failure and is_known(entry(failure)))
    failures[result.call] = digest
  end
  if found then
    unlink(digest, found)
  else
    local name = result.tool .. ' ' .. (result.error or NONE)
    found = { name = name, seen = 0, call = result.error and result.call or NONE }
  end
  found.seen, found.era = found.seen + 1, era
  append(digest, found)
  if size > store.run.ledger_size then evict() end
  return found.seen, is_news
end

local function write(name, value)
  if value then store.put(KEY, PREFIX .. name, value) else store.stage('HDEL', KEY, PREFIX .. name) end
end

local function save()
  write('order', string.format('%d %s %s', size, oldest, newest))
  for digest, it in pairs(entries) do
    write(digest, it and string.format('%s %d %d %s %s %s', it.name, it.seen, it.era, it.call, it.older, it.newer))
  end
  for call, digest in pairs(failures) do
    write('failed-' .. call, digest)
  end
end

return { see = see, save = save }
