-- The caller's request is one JSON object, which the client has validated. An absent field is nil.
-- Besides what its script lists, each has: lane, worker, epoch?, whole_run? (the caller named no lane).

local function read()
  return cjson.decode(ARGV[1])
end

-- Whether the request is for the run that is stored: there is one, and it is not a later run of the same id.
local function names(request, format, epoch)
  return format and (request.epoch or epoch) == epoch
end

return { read = read, names = names, NOT_FOUND = '{"status":"not_found"}' }
