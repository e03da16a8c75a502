-- A counter is a hash of what all runs have spent of one shared budget, for one value of its label, in one period.
local writes = require('runtime.writes')

local MOST_MODELS = 32
local OTHER_MODELS = '(other)'
local BILLION = 1e9

local opened = {}

-- Adds to a number that is stored as text. Beyond 15 digits, only its two halves are exact in Lua.
local function sum(text, amount)
  if #text < 16 then return string.format('%d', text + amount) end
  local low = text:sub(-9) + amount
  return string.format('%d%09d', text:sub(1, -10) + math.floor(low / BILLION), low % BILLION)
end

local function open(budget, period, now)
  local key = budget.key .. string.format(':%d', period.starts)
  local counter = opened[key]
  if counter then return counter end
  local name, tokens, weighted, cost, runs, limits, override = unpack(redis.call('HMGET', key,
    'name', 'tokens', 'weighted_tokens', 'cost_nanodollars', 'runs', 'limits', 'override'))
  counter = {
    key = key, budget = budget, period = period, now = now, exists = name ~= false, changes = false,
    billed_tokens = tokens or '0', spent = { tokens = weighted or '0', cost = cost or '0', runs = runs or '0' },
    limits = limits, override = override and cjson.decode(override),
  }
  opened[key] = counter
  return counter
end

-- A period's counter gets its TTL once. A total's is renewed by every write.
local function keep(counter, fields)
  local budget, period = counter.budget, counter.period
  local ttl = writes.as_text(math.max(1, (period.ends or counter.now) + budget.keep_ms - counter.now))
  writes.stage('PEXPIRE', counter.key, ttl)
  if not counter.exists then
    fields.name, fields.value = budget.name, budget.value
    fields.starts_at_ms, fields.resets_at_ms = period.starts, period.ends
  end
  if (period.ends or math.huge) > counter.now then -- the definition lasts as long as its newest counter
    if not counter.exists then writes.changes(budget.definition).meaning = budget.meaning end
    writes.stage('PEXPIRE', budget.definition, ttl)
  end
end

-- Returns the counter's staged fields, having seen to those that every counter has.
local function changes(counter)
  if counter.changes then return counter.changes end
  local fields, budget = writes.changes(counter.key), counter.budget
  if not (counter.exists and counter.period.ends) then keep(counter, fields) end
  if budget.shown and budget.shown ~= counter.limits then fields.limits = budget.shown end
  counter.changes = fields
  return fields
end

local function add_to_model(counter, share)
  local fields, field = changes(counter), 'model:' .. share.model
  local row = writes.read(counter.key, field)
  if not row then
    local models = tonumber(writes.read(counter.key, 'models') or 0)
    if models < MOST_MODELS then fields.models = models + 1 else field = 'model:' .. OTHER_MODELS end
    row = writes.read(counter.key, field) or '0 0'
  end
  local tokens, cost = row:match('(%d+) (%d+)')
  fields[field] = sum(tokens, share.tokens) .. ' ' .. sum(cost, share.cost)
end

-- `spend` has tokens, weighted tokens and cost, and each model's share of them.
local function add(counter, spend)
  local fields, spent = changes(counter), counter.spent
  counter.billed_tokens = sum(counter.billed_tokens, spend.tokens)
  spent.tokens = sum(spent.tokens, spend.weighted)
  fields.tokens, fields.weighted_tokens = counter.billed_tokens, spent.tokens
  if spend.cost > 0 then
    spent.cost = sum(spent.cost, spend.cost)
    fields.cost_nanodollars = spent.cost
  end
  for i = 1, #spend.models do
    add_to_model(counter, spend.models[i])
  end
end

local function add_run(counter)
  counter.spent.runs = sum(counter.spent.runs, 1)
  changes(counter).runs = counter.spent.runs
end

-- An operator's override comes before the limit of the run's own policy.
local function limit(counter, unit)
  return counter.override and counter.override[unit] or counter.budget.limits[unit]
end

return { open = open, changes = changes, add = add, add_run = add_run, limit = limit }
