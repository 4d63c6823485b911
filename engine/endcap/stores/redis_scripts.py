"""Redis's keys, and the scripts that run inside it.

Replies are single JSON strings, since a client spends microseconds on each part of one. With a shebang, a full Redis
refuses a script that writes before it starts, and never half way through. `allow-oom` marks the scripts that must run
even then: those that erase or free memory.
"""

from endcap.stores.base import CHANGES_PAGE, FORMAT, MAX_READ, PAGE, PARTITIONS

META = "endcap:{meta}:meta"  # a hash: format, epoch (the store's id), stamp (the newest change's version), owner
WRITERS = "endcap:{meta}:writers"  # the ids of the folders whose services have written to the store
CHANGES = "endcap:{meta}:changes"  # each field's JSON value; then a comma and the time, unless that is its version
VERSIONS = "endcap:{meta}:stamps"  # the fields, sorted by version
LOGS = [f"endcap:{{{partition}}}:log" for partition in range(PARTITIONS)]
HISTORIES = [f"endcap:{{{partition}}}:history:" for partition in range(PARTITIONS)]  # and then the actor
# These two share a slot, so that one script can change a ledger and the sums that follow from it.
LEDGERS = "endcap:{results}:ledger:"  # and then the actor
SUMS = "endcap:{results}:sums:"  # a hash for each table
SETS = "endcap:tally:"
VALUES = "endcap:kept:"

# The first four work row by row, and get their keys and arguments column by column. Each row gives one JSON value.

READ = f"""#!lua flags=no-writes
local call, join, parts = redis.call, table.concat, {{}}
for i, key in ipairs(KEYS) do
  if key == '{META}' then
    local meta = call('HMGET', key, 'format', 'epoch', 'stamp')
    parts[i] = (meta[1] or '0') .. ',"' .. (meta[2] or '') .. '",' .. (meta[3] or '0')
  else
    local size = call('HLEN', key)
    if size == 0 then
      parts[i] = ''
    elseif size <= {MAX_READ} then
      parts[i] = join(call('HVALS', key), ',')
    else
      local sample, events = call('HRANDFIELD', key, {MAX_READ}, 'WITHVALUES'), {{}}
      for j = 1, {MAX_READ} do events[j] = sample[2 * j] end
      parts[i] = join(events, ',')
    end
  end
end
return '[[' .. join(parts, '],[') .. ']]'
"""

# Keys: the history, and the log or, for a copy, the history again. Arguments: the event's identity, the event, the
# history's life, and the event's key if format 1 may have filed the event under that.
APPEND = """#!lua
local call, keys, arguments, rows, new = redis.call, KEYS, ARGV, #KEYS / 2, {}
local function is_filed_by_key(history, key, event)
  local filed = call('HGET', history, key)
  if not filed then return false end
  local old, sent = cjson.decode(filed), cjson.decode(event)
  return old[4] == sent[4] and old[5] == sent[5]
end
for i = 1, rows do
  local history, log, event = keys[i], keys[rows + i], arguments[rows + i]
  local life, key = arguments[2 * rows + i], arguments[3 * rows + i]
  new[i] = 'false'
  if not (key and is_filed_by_key(history, key, event)) and call('HSETNX', history, arguments[i], event) == 1 then
    new[i] = 'true'
    if log ~= history then call('XADD', log, '0-*', 'event', event) end
    if life ~= '' then call('PEXPIRE', history, life) end
  end
end
return '[' .. table.concat(new, ',') .. ']'
"""

# Key: a log. Arguments: the offset to go past, how many events, and 1 for the newest rather than the oldest.
# Gives the furthest offset, then the events.
PAGES = """#!lua flags=no-writes
local rows, parts = #KEYS, {}
for i, log in ipairs(KEYS) do
  local after, limit, newest = '(0-' .. ARGV[i], ARGV[rows + i], ARGV[2 * rows + i] == '1'
  local page = newest and redis.call('XREVRANGE', log, '+', after, 'COUNT', limit)
    or redis.call('XRANGE', log, after, '+', 'COUNT', limit)
  local found = {#page > 0 and string.sub(page[newest and 1 or #page][1], 3) or nil}
  for j, entry in ipairs(page) do found[j + 1] = entry[2][2] end
  parts[i] = table.concat(found, ',')
end
return '[[' .. table.concat(parts, '],[') .. ']]'
"""

# Key: a log. Gives its newest entry's offset and its event as text, unless it is empty.
LOG_ENDS = """#!lua flags=no-writes
local parts = {}
for i, log in ipairs(KEYS) do
  local entry = redis.call('XREVRANGE', log, '+', '-', 'COUNT', 1)[1]
  parts[i] = entry and string.sub(entry[1], 3) .. ',' .. cjson.encode(entry[2][2]) or ''
end
return '[[' .. table.concat(parts, '],[') .. ']]'
"""

# The others take one set of keys.

# Key: a log. Arguments: an entry's id and its event. Deletes the log through that entry, if it is still there.
# Redis frees a stream by whole nodes, and only marks the other entries, which stay in its snapshots. So what is left
# is written anew. If much is left, events come so fast that the marked ones are from the last moments alone.
TRIM = f"""#!lua flags=allow-oom
local log, id = KEYS[1], ARGV[1]
local entry = redis.call('XRANGE', log, id, id)[1]
if not entry or entry[2][2] ~= ARGV[2] then return end
redis.call('XTRIM', log, 'MINID', '0-' .. string.format('%.0f', string.sub(id, 3) + 1))
local size = redis.call('XLEN', log)
if size > 0 and size <= {PAGE} then
  local rest = redis.call('XRANGE', log, '-', '+')
  redis.call('DEL', log)
  for _, kept in ipairs(rest) do redis.call('XADD', log, kept[1], 'event', kept[2][2]) end
end
"""

# One page of a log, past the id ARGV[1]: its last id, and the events that contain the text ARGV[2], by id.
SEARCH = f"""#!lua flags=no-writes
local page, found = redis.call('XRANGE', KEYS[1], '(' .. ARGV[1], '+', 'COUNT', {PAGE}), {{}}
for _, entry in ipairs(page) do
  local event = entry[2][2]
  if string.find(event, ARGV[2], 1, true) then found[#found + 1] = '"' .. entry[1] .. '":' .. event end
end
return '["' .. (#page > 0 and page[#page][1] or '') .. '",{{' .. table.concat(found, ',') .. '}}]'
"""

# Key: META. Argument: a folder's id. Format 1 knows no owner, so from now on it must refuse the store.
SET_OWNER = f"""#!lua flags=allow-oom
redis.call('HSET', KEYS[1], 'owner', ARGV[1], 'format', {FORMAT})
"""

# Keys: META, CHANGES and VERSIONS. Arguments: a line for each change's field and one for its value; 1 to replace a
# field's change; and a version to start above.
_CHANGE = """
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
local version = math.max(now, tonumber(ARGV[3]), tonumber(redis.call('HGET', KEYS[1], 'stamp') or 0))
local suffix = version == now and '' or string.format(',%.6f', now / 1e6)
for field, value in string.gmatch(ARGV[1], '([^\\n]+)\\n([^\\n]+)') do
  if ARGV[2] == '1' or redis.call('HEXISTS', KEYS[2], field) == 0 then
    version = version + 1
    redis.call('HSET', KEYS[2], field, value .. suffix)
    redis.call('ZADD', KEYS[3], string.format('%.0f', version), field)
  end
end
redis.call('HSET', KEYS[1], 'stamp', string.format('%.0f', version))
"""
CHANGE = "#!lua" + _CHANGE
ADD_TOMBSTONES = "#!lua flags=allow-oom" + _CHANGE

# Keys: CHANGES and VERSIONS. One page, past the version ARGV[1]. A row is the field, the version, the value, any time.
CHANGES_AFTER = f"""#!lua flags=no-writes
local found = redis.call('ZRANGE', KEYS[2], '(' .. ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, {CHANGES_PAGE}, 'WITHSCORES')
local parts = {{}}
for i = 1, #found, 2 do
  local version = string.format('%.0f', found[i + 1])
  parts[#parts + 1] = '[' .. found[i] .. ',' .. version .. ',' .. redis.call('HGET', KEYS[1], found[i]) .. ']'
end
return '[' .. table.concat(parts, ',') .. ']'
"""

# Keys: CHANGES and VERSIONS. Arguments: fields, each followed by the version at which to delete it.
DROP_CHANGES = """#!lua flags=allow-oom
for i = 1, #ARGV, 2 do
  if tonumber(redis.call('ZSCORE', KEYS[2], ARGV[i]) or 0) == tonumber(ARGV[i + 1]) then
    redis.call('HDEL', KEYS[1], ARGV[i])
    redis.call('ZREM', KEYS[2], ARGV[i])
  end
end
"""

READ_LEDGERS = """#!lua flags=no-writes
local ledgers = {}
for i, key in ipairs(KEYS) do ledgers[i] = redis.call('GET', key) or '' end
return cjson.encode(ledgers)
"""

# Keys: ARGV[1] ledgers, then tables of sums. Each key has three more arguments: a ledger's old text, its new text and
# its life; or a field, the amount to add and the table's life.
SWAP_LEDGERS = """#!lua
local ledgers = tonumber(ARGV[1])
for i = 1, ledgers do
  if (redis.call('GET', KEYS[i]) or '') ~= ARGV[3 * i - 1] then return 'false' end
end
for i, key in ipairs(KEYS) do
  local first, second, life = ARGV[3 * i - 1], ARGV[3 * i], ARGV[3 * i + 1]
  if i > ledgers then
    redis.call('HINCRBYFLOAT', key, first, second)
    redis.call('EXPIRE', key, life)
  elseif second == '' then
    redis.call('DEL', key)
  elseif second ~= first then
    redis.call('SET', key, second, 'EX', life)
  end
end
return 'true'
"""

READ_SUMS = """#!lua flags=no-writes
local tables = {}
for i, key in ipairs(KEYS) do
  local found, fields = redis.call('HGETALL', key), {}
  for j = 1, #found, 2 do fields[#fields + 1] = cjson.encode(found[j]) .. ':' .. found[j + 1] end
  tables[i] = '{' .. table.concat(fields, ',') .. '}'
end
return '[' .. table.concat(tables, ',') .. ']'
"""
