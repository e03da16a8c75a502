-- The caller's request: one JSON object, validated by the client. Absent fields are nil.
-- Besides what its script lists, each has: lane, worker, epoch?, whole_run? (the caller named no lane).
return cjson.decode(ARGV[1])
