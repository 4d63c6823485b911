"""What runs inside Redis.

Replies are single JSON strings, since a client spends microseconds on each part of one. With a shebang, a full Redis
refuses a script that writes before it starts, and never half way through.
"""

from endcap.stores.base import PAGE

META, CHANGES, STAMPS = (f"endcap:{{meta}}:{name}" for name in ("meta", "changes", "stamps"))

# The first three work row by row, and get their keys and arguments column by column. Each row gives one JSON value.

READ = f"""#!lua flags=no-writes
local call, join, parts = redis.call, table.concat, {{}}
for i, key in ipairs(KEYS) do
  if key == '{META}' then
    local meta = call('HMGET', key, 'format', 'epoch', 'stamp')
    parts[i] = (meta[1] or '0') .. ',"' .. (meta[2] or '') .. '",' .. (meta[3] or '0')
  else
    parts[i] = join(call('HVALS', key), ',')
  end
end
return '[[' .. join(parts, '],[') .. ']]'
"""

# Keys: the history, and the log or, for a copy, the history again. Arguments: the key, the event, the history's life.
APPEND = """#!lua
local call, keys, arguments, rows, new = redis.call, KEYS, ARGV, #KEYS / 2, {}
for i = 1, rows do
  local history, log, event, life = keys[i], keys[rows + i], arguments[rows + i], arguments[2 * rows + i]
  new[i] = 'false'
  if call('HSETNX', history, arguments[i], event) == 1 then
    new[i] = 'true'
    if log ~= history then call('XADD', log, '0-*', 'event', event) end
    if life ~= '' then call('PEXPIRE', history, life) end
  end
end
return '[' .. table.concat(new, ',') .. ']'
"""

# Key: a log. Arguments: the place to go past, how many events, and 1 for the newest rather than the oldest.
# Gives the furthest place, then the events.
PAGES = """#!lua flags=no-writes
local rows, parts = #KEYS, {}
for i, log in ipairs(KEYS) do
  local after, most, newest = '(0-' .. ARGV[i], ARGV[rows + i], ARGV[2 * rows + i] == '1'
  local page = newest and redis.call('XREVRANGE', log, '+', after, 'COUNT', most)
    or redis.call('XRANGE', log, after, '+', 'COUNT', most)
  local found = {#page > 0 and string.sub(page[newest and 1 or #page][1], 3) or nil}
  for j, entry in ipairs(page) do found[j + 1] = entry[2][2] end
  parts[i] = table.concat(found, ',')
end
return '[[' .. table.concat(parts, '],[') .. ']]'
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

# Keys: META, CHANGES and STAMPS. The argument has a line for each change's name, and one for its value.
CHANGE = """#!lua
local now = redis.call('TIME')
local stamp = math.max(now[1] * 1e6 + now[2], tonumber(redis.call('HGET', KEYS[1], 'stamp') or 0))
for name, value in string.gmatch(ARGV[1], '([^\\n]+)\\n([^\\n]+)') do
  stamp = stamp + 1
  redis.call('HSET', KEYS[2], name, value)
  redis.call('ZADD', KEYS[3], string.format('%.0f', stamp), name)
end
redis.call('HSET', KEYS[1], 'stamp', string.format('%.0f', stamp))
"""

# Keys: CHANGES and STAMPS. One page, past the stamp ARGV[1].
CHANGES_AFTER = f"""#!lua flags=no-writes
local found = redis.call('ZRANGE', KEYS[2], '(' .. ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, {PAGE}, 'WITHSCORES')
local parts = {{}}
for i = 1, #found, 2 do
  local stamp = string.format('%.0f', found[i + 1])
  parts[#parts + 1] = string.sub(found[i], 1, -2) .. ',' .. redis.call('HGET', KEYS[1], found[i]) .. ',' .. stamp .. ']'
end
return '[' .. table.concat(parts, ',') .. ']'
"""
