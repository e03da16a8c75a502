-- The lane's evidence, as a linked list inside one hash: exact LRU at a fixed cost a result.
--   LANE:DIGEST         tool, error, times seen, era, failed call, older digest, newer digest
--   LANE:order          size, oldest digest, newest digest
--   LANE:failed-CALL    the digest of that call's latest failure
-- An era is the time for which the lane keeps one context.
local request = require('request')
local store = require('store')

local KEY, PREFIX = store.LEDGER, request.lane .. ':'
local era = require('lane').era
era = era and string.format('%d', era) or '0'

local size, oldest, newest = (redis.call('HGET', KEY, PREFIX .. 'order') or '0 - -'):match('(%d+) (%S+) (%S+)')
size = size + 0
local was_small = size < 64

-- What this call has read, as it should be written back; false is absent. "-" is no digest.
local entries, failures = {}, nil

local function entry(digest)
  if entries[digest] == nil then
    local stored = redis.call('HGET', KEY, PREFIX .. digest)
    if not stored then return false end
    local facts, older, newer = stored:match('^(%S+ %S+ %S+ %S+ %S+) (%S+) (.*)')
    entries[digest] = { facts = facts, older = older, newer = newer }
  end
  return entries[digest]
end

-- The oldest entry's `older` is never followed, so an eviction leaves it stale and saves a write.
local function unlink(digest, found)
  if digest == oldest then oldest = found.newer else entry(found.older).newer = found.newer end
  if digest == newest then
    newest = oldest == '-' and '-' or found.older
  elseif found.newer ~= oldest then
    entry(found.newer).older = found.older
  end
  size = size - 1
end

local function latest_failure(call)
  failures = failures or {}
  if failures[call] == nil then return redis.call('HGET', KEY, PREFIX .. 'failed-' .. call) end
  return failures[call]
end

-- Notes one result. Returns how often its evidence was seen, and whether it is news:
-- for a success, that this evidence is; for a failure, that this call fails at all.
local function see(result)
  local digest, seen = result.evidence, 1
  local found = entry(digest)
  local precedent = found
  if result.error then
    precedent = latest_failure(result.call)
    precedent, failures[result.call] = precedent and entry(precedent), digest
  end
  local is_news = not precedent or precedent.facts:match('^%S+ %S+ %S+ (%S+)') ~= era

  if found then
    seen = found.facts:match('^%S+ %S+ (%S+)') + 1
    unlink(digest, found)
  end
  local facts = result.tool .. ' ' .. (result.error or '-') .. ' ' .. (found and string.format('%d', seen) or '1')
    .. ' ' .. era .. ' ' .. (result.error and result.call or '-')
  if newest == '-' then oldest = digest else entry(newest).newer = digest end
  entries[digest], newest, size = { facts = facts, older = newest, newer = '-' }, digest, size + 1

  if size > store.run.ledger_size then
    local evicted = oldest
    local call = entry(evicted).facts:match('^%S+ %S+ %S+ %S+ (.*)')
    unlink(evicted, entries[evicted])
    entries[evicted] = false
    if call ~= '-' and latest_failure(call) == evicted then failures[call] = false end
  end
  return seen, is_news
end

local function save()
  -- Redis scans a hash of up to 512 short values for every field; one long value makes it index them instead.
  local padding = was_small and size >= 64 and (' '):rep(64) or ''
  local write = { 'HSET', KEY, PREFIX .. 'order', string.format('%d %s %s%s', size, oldest, newest, padding) }
  store.stage(write)
  for digest, it in next, entries do
    if not it then
      store.stage({ 'HDEL', KEY, PREFIX .. digest })
    else
      if #write > 1000 then -- unpack() fails at 8,000 values
        write = { 'HSET', KEY }
        store.stage(write)
      end
      write[#write + 1] = PREFIX .. digest
      write[#write + 1] = it.facts .. ' ' .. it.older .. ' ' .. it.newer
    end
  end
  if not failures then return end
  for call, digest in next, failures do
    store.stage({ digest and 'HSET' or 'HDEL', KEY, PREFIX .. 'failed-' .. call, digest or nil })
  end
end

return { see = see, save = save }
