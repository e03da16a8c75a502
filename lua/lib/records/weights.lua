-- Wherever a limit on tokens is judged, a cache read counts as the run's `cache_read_weight` of a token.

-- `amounts` are those of a run, a charge or a reservation.
local function tokens(amounts, state)
  local all, cached = amounts.tokens or 0, amounts.cache_read_tokens
  if not cached then return all end
  return all - cached + math.floor(cached * (state.cache_read_weight or 1) + 0.5)
end

-- The amounts as holds count them: weighted tokens, and nanodollars.
local function of(amounts, state)
  local weighted = tokens(amounts, state)
  return { tokens = weighted, cost = amounts.cost_nanodollars or 0 }
end

return { tokens = tokens, of = of }
