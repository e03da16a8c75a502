-- Scripts don't roll back, so a call stages its writes, and makes them all once it has decided and knows that it may.
local rehearsal = require('runtime.rehearsal')

local MOST_WORDS = 1000 -- unpack() fails at 8,000 values
local LARGEST_EXACT = 2 ^ 53

local commands = {}
local hashes = {}

-- Lua's own conversion would write 1e+14.
local function as_text(value)
  if type(value) ~= 'number' then return value end
  return string.format('%d', value < LARGEST_EXACT and value or LARGEST_EXACT)
end

local function stage(...)
  commands[#commands + 1] = { ... }
end

-- Returns the staged changes of a hash, as a table of its fields. A value of false removes its field.
local function changes(key)
  local fields = hashes[key]
  if fields then return fields end
  fields = {}
  hashes[key] = fields
  return fields
end

-- Reads a field of a hash as it will be once the staged changes are made.
local function read(key, field)
  local changed = hashes[key] and hashes[key][field]
  if changed == nil then return redis.call('HGET', key, field) end
  return changed
end

local function any()
  return #commands > 0 or next(hashes) ~= nil
end

local function refuse(name)
  error('NOPERM this user has no permissions to run ' .. name, 0)
end

-- Fails unless the user may make the staged writes, and set TTLs. HSET needs no check, as it comes first.
local function check_permissions()
  local may_run = redis.acl_check_cmd
  if not may_run then return rehearsal.try(commands) end
  if not may_run('HDEL', KEYS[1], '') then refuse('HDEL') end
  if not may_run('PEXPIRE', KEYS[1], '1') then refuse('PEXPIRE') end
  for i = 1, #commands do
    if not may_run(unpack(commands[i])) then refuse(commands[i][1]) end
  end
end

-- `words` is room for the command's arguments.
local function write_hash(key, fields, words)
  local count = 0
  for field, value in pairs(fields) do
    if count == MOST_WORDS then
      redis.call('HSET', key, unpack(words, 1, count))
      count = 0
    end
    if value then
      local text = as_text(value)
      words[count + 1], words[count + 2], count = field, text, count + 2
    else
      stage('HDEL', key, field)
    end
  end
  if count > 0 then redis.call('HSET', key, unpack(words, 1, count)) end
end

-- Makes the staged writes, after any to `fields` of the hash `key`. Hashes come first: a full Redis refuses a
-- script only at its first write, and only if that write can take more memory.
local function apply(key, fields)
  check_permissions()
  local words = { '', '', '', '', '', '', '', '', '', '', '', '' } -- which a turn's writes do not outgrow
  if key then write_hash(key, fields, words) end
  for other_key, other_fields in pairs(hashes) do
    write_hash(other_key, other_fields, words)
  end
  for i = 1, #commands do
    redis.call(unpack(commands[i]))
  end
end

return { as_text = as_text, stage = stage, changes = changes, read = read, any = any, apply = apply }
