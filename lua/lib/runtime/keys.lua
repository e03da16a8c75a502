-- The run's keys, in the order in which the client passes them.
return {
  state = KEYS[1], ledger = KEYS[2], turns = KEYS[3], events = KEYS[4], holds = KEYS[5], tasks = KEYS[6], due = KEYS[7],
}
