-- The run's keys, in the order in which the client passes them.
local state = KEYS[1]
local ledger = KEYS[2]
local turns = KEYS[3]
local events = KEYS[4]
local holds = KEYS[5]
local tasks = KEYS[6]
local due = KEYS[7]

return { state = state, ledger = ledger, turns = turns, events = events, holds = holds, tasks = tasks, due = due }
