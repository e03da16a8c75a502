-- The lane's evidence, as a linked list inside one hash: exact LRU at a fixed cost a result.
--   LANE:DIGEST         tool, error, times seen, era, failed call, older digest, newer digest
--   LANE:order          oldest digest, newest digest, size
--   LANE:failed-CALL    the digest of that call's latest failure
-- An era is the time for which the lane keeps one context.
-- Digests and links are 16 characters, and are cut out by position, which is cheaper than matching:
-- from an entry's end, its failed call is at -50 to -35, its older link at -33 to -18 and its newer at -16.
local lane = require('lane')
local request = require('request')
local run = require('run')
local store = require('store')

local prefix = request.lane .. ':'
-- The fields to write back; false is removed. The nils make room for the three that one result changes.
local changed = { newest = nil, new = nil, oldest = nil }

local function read(name)
  local value = changed[name]
  if value == nil then return redis.call('HGET', KEYS.ledger, prefix .. name) end
  return value
end

-- Takes an entry out of the list, and returns the list's new ends.
-- The oldest entry's older link is never followed, so it is left stale, which saves a write.
local function unlink(digest, entry, oldest, newest)
  local older, newer = entry:sub(-33, -18), entry:sub(-16)
  if digest == oldest then return newer, newest end
  changed[older] = read(older):sub(1, -17) .. newer
  if digest == newest then return oldest, older end
  local following = read(newer)
  changed[newer] = following:sub(1, -34) .. older .. following:sub(-17)
  return oldest, newest
end

local function save(order)
  local write, length = { 'HSET', KEYS.ledger, prefix .. 'order', order, nil, nil, nil, nil }, 4
  store.stage(write)
  for name, value in next, changed do
    if not value then
      store.stage({ 'HDEL', KEYS.ledger, prefix .. name })
    else
      if length > 1000 then -- unpack() fails at 8,000 values
        write, length = { 'HSET', KEYS.ledger }, 2
        store.stage(write)
      end
      write[length + 1], write[length + 2], length = prefix .. name, value, length + 2
    end
  end
end

-- Notes a turn's results. Marks each with how often its evidence was `seen`, if it was before, and as `is_old`
-- unless it is news: for a success, that this evidence is; for a failure, that this call fails at all.
return function(results)
  local NO_LINK, era = '----------------', lane.era and string.format('%d', lane.era) or '0'
  local order = read('order') or NO_LINK .. ' ' .. NO_LINK .. ' 0'
  local oldest, newest, size = order:sub(1, 16), order:sub(18, 33), order:sub(35) + 0

  for i = 1, #results do
    local result = results[i]
    local digest, failed_call = result.evidence, result.error and result.call
    local found, seen = read(digest), '1'
    local precedent = found
    if failed_call then
      precedent = read('failed-' .. failed_call)
      precedent, changed['failed-' .. failed_call] = precedent and read(precedent), digest
    end
    if precedent and precedent:match('^%S+ %S+ %S+ (%S+)') == era then result.is_old = true end

    if found then
      result.seen = found:match('^%S+ %S+ (%S+)') + 1
      seen, size, oldest, newest = string.format('%d', result.seen), size - 1, unlink(digest, found, oldest, newest)
    end
    if size == 0 then oldest, newest = digest, NO_LINK else changed[newest] = read(newest):sub(1, -17) .. digest end
    changed[digest] = result.tool .. ' ' .. (result.error or '-') .. ' ' .. seen .. ' ' .. era
      .. ' ' .. (failed_call or '-') .. ' ' .. newest .. ' ' .. NO_LINK
    newest, size = digest, size + 1

    if size > run.ledger_size then
      local evicted = read(oldest)
      local failure = evicted:sub(-35, -35) ~= '-' and 'failed-' .. evicted:sub(-50, -35)
      if failure and read(failure) == oldest then changed[failure] = false end
      changed[oldest], oldest, size = false, evicted:sub(-16), size - 1
    end
  end

  -- Redis scans a hash of up to 512 short values for every field; one long value makes it index them instead.
  save(oldest .. ' ' .. newest .. string.format(size < 64 and ' %d' or ' %-31d', size))
end
