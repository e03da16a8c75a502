-- The caller's request is one JSON object, which the client has validated. An absent field is nil.
-- Besides what its script lists, each has: lane, worker, epoch?, whole_run? (the caller named no lane),
-- wants_events? and wants_labels? (the reply is to have them), calendars? (see records/plan.lua), and on a cluster
-- sharded, posted?, answer? and has_entry? (see turns/sharing.lua and records/journal.lua).
-- Besides what it lists, a script that loads a run may reply not_found or newer_format, and with shared budgets
-- needs_calendars, needs_answer or needs_entry, which the client sees to before it sends the request again.

local NOT_FOUND = '{"status":"not_found"}'

local function read()
  return cjson.decode(ARGV[1])
end

-- Whether the request is for the run that is stored: there is one, and it is not a later run of the same id.
local function is_for_run(request, exists, epoch)
  return exists and (request.epoch or epoch) == epoch
end

return { read = read, is_for_run = is_for_run, NOT_FOUND = NOT_FOUND }
