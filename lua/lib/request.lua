-- The caller's request: one JSON object, validated by the client. Absent fields are nil.
return cjson.decode(ARGV[1])
