import { REQUEST_KINDS } from '../requests.js';
import { type Script, script } from './client.js';
import { GET_ROWS, LIST_ROWS, LOAD_INDEX, SET_ROWS } from './index-scripts.js';
import { BY_NAME } from './stream-entry.js';

/**
 * The layout of the state hash: `format`, `stream`, `epoch`, `token`, `head`, `output`, `index`, one `request:<kind>` per
 * request, and one `s:<key>` per state key.
 */
export const HASH_FORMAT = 1;
export const STATE_FIELD_PREFIX = 's:';
export const REQUEST_FIELD_PREFIX = 'request:';

/*
 * Redis does not roll a script back, so each one checks all that can fail before its first write. The `#!lua` line
 * makes a full or read-only server refuse the whole script.
 *
 * Every script here takes:
 *   KEYS[1]  the stream
 *   KEYS[2]  the state hash
 * and may reply, having changed nothing:
 *   {'corrupt', what}    the hash is not one that we wrote
 *   {'newer', format}    it has a later format
 *   {'foreign', stream}  it belongs to another stream
 */
const LOAD = `
local stream, state = KEYS[1], KEYS[2]
local stateType = redis.call('TYPE', state).ok
local storedEpoch, storedToken, head = 0, false, ''
if stateType == 'hash' then
  local stored = redis.call('HMGET', state, 'format', 'stream', 'epoch', 'token', 'head')
  local format = tonumber(string.match(stored[1] or '', '^[1-9]%d*$'))
  if not format then return {'corrupt', 'has no format number'} end
  if format > ${HASH_FORMAT} then return {'newer', stored[1]} end
  storedEpoch, storedToken, head = tonumber(string.match(stored[3] or '', '^%d+$')), stored[4], stored[5]
  if not (stored[2] and storedEpoch and storedEpoch < 2^53 and storedToken and head) then
    return {'corrupt', 'lacks its stream, epoch, token or head'}
  end
  if stored[2] ~= stream then return {'foreign', stored[2]} end
elseif stateType ~= 'none' then
  return {'corrupt', 'is a ' .. stateType .. ', not a hash'}
end
`;

/*
 * The scripts that write also take:
 *   ARGV[1]  the runner's epoch
 *   ARGV[2]  the runner's token
 * and may reply {'fenced'}. A stored epoch that is lower or absent was lost in a failover, and is written again.
 */
const FENCE = `
if storedEpoch > epoch or (storedEpoch == epoch and storedToken ~= token) then return {'fenced'} end
local function save(newHead)
  redis.call('HSET', state, 'format', '${HASH_FORMAT}', 'stream', stream,
    'epoch', string.format('%.0f', epoch), 'token', token, 'head', newHead)
end
`;

const RUNNER = `
local epoch, token = tonumber(ARGV[1]), ARGV[2]
`;

const CHECK_STREAM = `
local streamType = redis.call('TYPE', stream).ok
if streamType ~= 'stream' and streamType ~= 'none' then
  return redis.error_reply('WRONGTYPE the key holds a ' .. streamType .. ', not a stream')
end
`;

/*
 * Finds out whether the stream was deleted since this name's last commit. The hash's field `output` holds 'none' (there
 * was no stream), 'lost', or the stream's `entries-added` and last id at that commit. Trimming and XDEL never lower
 * `entries-added`, and what they remove is `entries-added` less the length. So the stream is another one if it has had
 * fewer entries than then, or if all of those are gone without having been removed.
 *
 * Sets `added`, `lastId`, and `output`: 'kept', 'lost', or 'missing' if there is no such field and no entry was ever added.
 */
const CHECK_OUTPUT = `${BY_NAME}
local recorded = redis.call('HMGET', state, 'output')[1]
local addedThen, timeThen = string.match(recorded or '', '^(%d+) (%d+)')
local added, lastId, output = 0, '', recorded == 'lost' and 'lost' or 'kept'
if not redis.acl_check_cmd('XINFO', 'STREAM', stream) then
  -- A sink that only stores checkpoints does not need this right.
  recorded = recorded or 'none'
elseif redis.call('TYPE', stream).ok == 'stream' then
  local info = byName(redis.call('XINFO', 'STREAM', stream))
  added, lastId = info['entries-added'], info['last-generated-id']
  if addedThen then
    local first = info['first-entry']
    local allGone = not first or tonumber(string.match(first[1], '^%d+')) > tonumber(timeThen)
    if (allGone and added - info.length or added) < tonumber(addedThen) then output = 'lost' end
  end
elseif addedThen then output = 'lost' end
if not recorded and added == 0 then output = 'missing' end
`;

/** Replies {'ok', {field, value, ...}}. */
export const READ: Script = script(`#!lua flags=no-writes
${LOAD}
return {'ok', redis.call('HGETALL', state)}
`);

/**
 * ARGV[3]  'take' for a runner that has no epoch yet. ARGV[1] is then the least that it wants.
 * ARGV[4]  the head whose state the runner has, or ''
 *
 * Replies {'ok', {field, value, ...}, output}, or {'unchanged', {field, value, ...}, output} with the epoch and the
 * requests alone if that is the stored head. Sent twice, it takes one epoch.
 */
export const OPEN: Script = script(`#!lua
${LOAD}${RUNNER}
if ARGV[3] == 'take' then
  epoch = storedToken == token and storedEpoch or math.max(storedEpoch + 1, epoch)
end
${FENCE}${CHECK_STREAM}${CHECK_OUTPUT}
save(head)
if head ~= '' and head == ARGV[4] then
  local names, fields = {'epoch', ${REQUEST_KINDS.map((kind) => `'${REQUEST_FIELD_PREFIX}${kind}'`).join(', ')}}, {}
  for i, value in ipairs(redis.call('HMGET', state, unpack(names))) do
    if value then fields[#fields + 1], fields[#fields + 2] = names[i], value end
  end
  return {'unchanged', fields, output}
end
return {'ok', redis.call('HGETALL', state), output}
`);

/**
 * ARGV[3]    the commit's id
 * ARGV[4]    its parent, or ''
 * ARGV[5]    the number of data arguments
 * ARGV[6]    the entries' keys, as a JSON array
 * ARGV[7]    the number of fields to set
 * ARGV[8]    'lost' to record that the stream was lost, 'kept' for a reset, which forgets that and a lost index, or ''
 * ARGV[9]    the deletes, as a JSON array of [position, id, key]
 * ARGV[10]   the index rows, as the JSON of [keys, values]
 * ARGV[11..] the data arguments, then name and value of each field to set, then the fields to delete
 *
 * A data argument is one entry's JSON, or that of several, each followed by the byte 30, which no JSON holds.
 *
 * Replies {'committed', output}, {'conflict'}, or {'needs-index'} if it must be sent again with KEYS[3].
 */
export const COMMIT: Script = script(`#!lua
${LOAD}${RUNNER}${FENCE}
if head == ARGV[3] then return {'committed'} end
if head ~= ARGV[4] then return {'conflict'} end

${LOAD_INDEX}${SET_ROWS}
local isReset = ARGV[8] == 'kept'
if isReset and indexed and not index then return {'needs-index'} end

local keys, deletes, rows = cjson.decode(ARGV[6]), cjson.decode(ARGV[9]), cjson.decode(ARGV[10])
local hasRows = #rows[1] > 0
if hasRows and indexed and not chunks and not isReset then return {'lost-index'} end
local firstSet = 11 + tonumber(ARGV[5])
local firstDelete = firstSet + 2 * tonumber(ARGV[7])
local writes = {{'HSET', state, 'head', ''}, {'HDEL', state, 'head'}}
${CHECK_OUTPUT}
if #keys + #deletes > 0 then
  ${CHECK_STREAM}
  if string.find(lastId, '^18446744073709551615%-') then
    return redis.error_reply('EXHAUSTED the stream has reached the last id that Redis can give')
  end
  writes[3] = {'XADD', stream, '*', 'data', ''}
  if streamType == 'stream' then writes[4] = {'XINFO', 'STREAM', stream} end
end
if hasRows then
  writes[#writes + 1] = {'HSET', index, 'key', ''}
  writes[#writes + 1] = {'DEL', index}
end
for _, write in ipairs(writes) do
  if not redis.acl_check_cmd(unpack(write)) then
    return redis.error_reply('NOPERM this user may not run ' .. write[1] .. ' on ' .. write[2])
  end
end

local call, find, sub, argv, nextData, start = redis.call, string.find, string.sub, ARGV, 11, 1
local nextDelete = 1
local function addDeletes(position)
  while deletes[nextDelete] and deletes[nextDelete][1] <= position do
    lastId = call('XADD', stream, '*', 'op', 'delete', 'id', deletes[nextDelete][2], 'key', deletes[nextDelete][3])
    nextDelete = nextDelete + 1
  end
end
for i = 1, #keys do
  if deletes[nextDelete] then addDeletes(i - 1) end
  local data = argv[nextData]
  local stop = find(data, '\\30', start, true)
  lastId = call('XADD', stream, '*', 'data', stop and sub(data, start, stop - 1) or data, 'key', keys[i])
  if stop and stop < #data then start = stop + 1 else nextData, start = nextData + 1, 1 end
end
addDeletes(math.huge)
if hasRows then setRows(rows[1], rows[2]) elseif isReset and indexed and not chunks then call('HDEL', state, 'index') end
for i = firstSet, firstDelete - 1, 2 do call('HSET', state, argv[i], argv[i + 1]) end
for i = firstDelete, #argv do call('HDEL', state, argv[i]) end
if argv[8] ~= '' then output = argv[8] end
added = added + #keys + #deletes
call('HSET', state, 'output', output == 'lost' and 'lost' or added == 0 and 'none' or string.format('%.0f %s', added, lastId))
save(argv[3])
return {'committed', output}
`);

/**
 * ARGV[3]  the head that the runner last saw, or ''. Under any other head nothing is deleted.
 *
 * Replies {'ok'}, or {'needs-index'} if it must be sent again with KEYS[3].
 */
export const REMOVE: Script = script(`#!lua flags=allow-oom
${LOAD}${RUNNER}${FENCE}
if head ~= ARGV[3] then return {'ok'} end
${LOAD_INDEX}
if indexed and not index then return {'needs-index'} end
if not redis.acl_check_cmd('DEL', state) then return redis.error_reply('NOPERM this user may not run DEL on ' .. state) end
if chunks then redis.call('DEL', index) end
redis.call('DEL', state)
return {'ok'}
`);

/**
 * ARGV[1]  the request's field
 * ARGV[2]  its value
 *
 * Replies {'ok'}. A new hash gets the epoch 0, which fences nobody.
 */
export const REQUEST: Script = script(`#!lua
${LOAD}
if stateType == 'none' then
  redis.call('HSET', state, 'format', '${HASH_FORMAT}', 'stream', stream, 'epoch', '0', 'token', '', 'head', '')
end
redis.call('HSET', state, ARGV[1], ARGV[2])
return {'ok'}
`);

export const INDEX_GET: Script = script(`#!lua flags=no-writes\n${LOAD}${GET_ROWS}`);
export const INDEX_LIST: Script = script(`#!lua flags=no-writes\n${LOAD}${LIST_ROWS}`);
