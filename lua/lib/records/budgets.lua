-- The budgets, in order of precedence. guard/_models/budgets.py has the same table for Python.
--   reason      its name in warnings and verdicts
--   limit       the field of `state` that has its limit
--   counter     the field of `state` that has what is spent; or else
--   measure     the field of the loaded run that has it
--   weighted    cache reads count less in it
--   held        the field of `state` that has what reservations hold of it
--   every_turn  every turn uses some of it, so none begins unless some is left
return {
  { reason = 'turns', limit = 'max_turns', counter = 'turns', every_turn = true },
  { reason = 'wall_time', limit = 'max_wall_time_ms', measure = 'elapsed_ms', every_turn = true },
  {
    reason = 'tokens', limit = 'max_tokens', counter = 'tokens',
    weighted = true, held = 'held_tokens', every_turn = true,
  },
  {
    reason = 'cost', limit = 'max_cost_nanodollars', counter = 'cost_nanodollars',
    held = 'held_nanodollars', every_turn = true,
  },
  { reason = 'provider_retries', limit = 'max_provider_retries', counter = 'provider_retries' },
  { reason = 'context_recoveries', limit = 'max_context_recoveries', counter = 'context_recoveries' },
  { reason = 'attempts', limit = 'max_attempts', measure = 'repeated_attempt' },
}
