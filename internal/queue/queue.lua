-- Every change to the queue is one call of this script.
-- KEYS[1] is the prefix of the queue's keys. ARGV[1] names the operation.
-- Replies are flat lists of strings.
--
--   <lane>   stream: one entry for each waiting job
--   jobs     hash: key -> "lane entry queuedAt token again", while waiting or running
--   due      sorted set: "<lane> <key>" or "lease <key>" -> Unix milliseconds
--   hints    hash: key -> the value last announced, until a run has dealt with it
--   settled  hash: key -> the value that the last run found
local P = KEYS[1]
local JOBS, DUE, HINTS, SETTLED = P .. 'jobs', P .. 'due', P .. 'hints', P .. 'settled'
local GROUP, NONE, UNKNOWN = 'workers', '-', '?'
local LANES = { 'changes', 'bulk', 'background' }
local URGENCY = { changes = 3, bulk = 2, background = 1, [NONE] = 0 }
local KEEP = 1000 -- a longer stream loses its delivered entries

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function int(n) return string.format('%.0f', n) end

local function load(key)
  local text = redis.call('HGET', JOBS, key)
  if not text then return nil end
  local lane, entry, at, token, again = string.match(text, '^(%S+) (%d+%-%d+) (%d+) (%S+) (%S+)$')
  if not (lane and URGENCY[lane] and URGENCY[again]) then return nil end
  return { lane = lane, entry = entry, at = tonumber(at), token = token, again = again }
end

local function save(key, job)
  redis.call('HSET', JOBS, key, table.concat({ job.lane, job.entry, int(job.at), job.token, job.again }, ' '))
end

-- alive is false when the stream entry or the lease that would move a job on was lost.
local function alive(key, job)
  if not job then return false end
  if job.token ~= NONE then return redis.call('ZSCORE', DUE, 'lease ' .. key) ~= false end
  local entry = redis.call('XRANGE', P .. job.lane, job.entry, job.entry)[1]
  return entry ~= nil and entry[2][2] == key
end

local function push(lane, key)
  local entry = redis.call('XADD', P .. lane, '*', 'job', key)
  save(key, { lane = lane, entry = entry, at = now, token = NONE, again = NONE })
end

local function add(lane, key)
  local job = load(key)
  if job and job.token ~= NONE then
    if URGENCY[lane] > URGENCY[job.again] then job.again = lane end
    save(key, job)
    redis.call('ZADD', DUE, 'NX', int(now + 60000), 'lease ' .. key) -- in case the lease was lost
  elseif alive(key, job) and URGENCY[lane] <= URGENCY[job.lane] then
    job.at = now
    save(key, job)
  else
    push(lane, key) -- an entry left in a slower lane is skipped when its turn comes
  end
end

local function cancel(key)
  redis.call('ZREM', DUE, 'changes ' .. key, 'bulk ' .. key, 'background ' .. key)
end

local function within(lane, key, delay)
  local member, at = lane .. ' ' .. key, now + tonumber(delay)
  local current = redis.call('ZSCORE', DUE, member)
  if not current or tonumber(current) > at then redis.call('ZADD', DUE, int(at), member) end
end

-- stop ends a run, and queues the key again in lane `again` or the one asked for meanwhile.
local function stop(key, job, again, keepHint)
  if URGENCY[job.again] > URGENCY[again] then again = job.again end
  if again == NONE then
    redis.call('HDEL', JOBS, key)
    if not keepHint then redis.call('HDEL', HINTS, key) end
  else
    push(again, key)
  end
  redis.call('ZREM', DUE, 'lease ' .. key)
  redis.pcall('XACK', P .. job.lane, GROUP, job.entry)
end

local function holder(key, token)
  local job = load(key)
  if not job or job.token ~= token then return nil end
  local deadline = redis.call('ZSCORE', DUE, 'lease ' .. key)
  if deadline and tonumber(deadline) < now then return nil end
  return job
end

-- idle is true for a key that nothing would run again. It also returns what is left of its job.
local function idle(key)
  local job = load(key)
  if job then return not alive(key, job), job end
  for _, lane in ipairs(LANES) do
    if redis.call('ZSCORE', DUE, lane .. ' ' .. key) then return false end
  end
  return true
end

-- revive queues an idle key, and says whether it did.
local function revive(lane, key, delay)
  local forgotten, job = idle(key)
  if not forgotten then return false end
  if job and job.token ~= NONE then
    add(lane, key) -- its worker may still be alive, so this only restores the lease
    return false
  end
  if job then -- it was waiting, so its turn has come already
    push(job.lane, key)
  elseif delay == '0' then
    add(lane, key)
  else
    within(lane, key, delay)
  end
  return true
end

local step = { add = add, within = within, cancel = cancel, revive = revive }
step['do'] = redis.call
function step.settle(key, value)
  if value == '' then redis.call('HDEL', SETTLED, key) else redis.call('HSET', SETTLED, key, value) end
end

function step.log(hash, field, stamp, stamps, log)
  local from, length = redis.call('HGET', stamps, hash) or '', redis.call('HLEN', hash) + 10
  redis.call('HSET', stamps, hash, stamp)
  redis.call('XADD', log, 'MAXLEN', '~', int(length), '*', 'from', from, 'to', stamp, 'field', field)
end

local function steps(i, till)
  while i <= (till or #ARGV) do
    local last = i + tonumber(ARGV[i])
    step[ARGV[i + 1]](unpack(ARGV, i + 2, last))
    i = last + 1
  end
end

local op = {}

-- commit steps...
function op.commit()
  steps(2)
  return {}
end

-- announce (key value #always #ifNews always... ifNews...)... -> ("queued" | "duplicate")...
function op.announce()
  local reply, i = {}, 2
  while i <= #ARGV do
    local key, value, ifNews = ARGV[i], ARGV[i + 1], i + 4 + ARGV[i + 2]
    steps(i + 4, ifNews - 1)
    i = ifNews + ARGV[i + 3]
    local busy = load(key) ~= nil
    local repeated = value ~= '' and (value == redis.call('HGET', SETTLED, key)
      or (busy and value == redis.call('HGET', HINTS, key)))
    if busy or not repeated then add('changes', key) end
    if not repeated and value ~= '' then redis.call('HSET', HINTS, key, value) end
    if not repeated then steps(ifNews, i - 1) end
    reply[#reply + 1] = repeated and 'duplicate' or 'queued'
  end
  return reply
end

-- claim lane consumer count lease token -> lastEntry (key age hint)...
-- Reading and leasing in one step leaves no moment at which a job has no owner.
-- lastEntry is set when the lane is empty: the caller blocks until there is a later one.
function op.claim()
  local lane, consumer, count, lease, token = ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5]), ARGV[6]
  local stream = P .. lane
  local function read()
    return redis.pcall('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', count, 'STREAMS', stream, '>')
  end
  local found = read()
  if type(found) == 'table' and found.err then
    if not string.find(found.err, 'NOGROUP', 1, true) then return found end
    redis.call('XGROUP', 'CREATE', stream, GROUP, '0', 'MKSTREAM')
    found = read()
  end
  local entries = found and found[1] and found[1][2] or {}
  if #entries == 0 then
    local last = redis.call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
    return { last and last[1] or '0-0' }
  end
  local reply = { '' }
  for _, entry in ipairs(entries) do
    local key = entry[2][2]
    local job = load(key) or { lane = lane, entry = entry[1], at = now, token = NONE, again = NONE }
    if job.token ~= NONE or job.lane ~= lane or job.entry ~= entry[1] then
      redis.call('XACK', stream, GROUP, entry[1])
    elseif redis.call('ZSCORE', DUE, 'lease ' .. key) then
      -- Only the lease is left of a run that may still go on. Its expiry queues the key.
      job.token = UNKNOWN
      save(key, job)
    else
      job.token = token
      save(key, job)
      cancel(key)
      redis.call('ZADD', DUE, int(now + lease), 'lease ' .. key)
      reply[#reply + 1] = key
      reply[#reply + 1] = int(now - job.at)
      reply[#reply + 1] = redis.call('HGET', HINTS, key) or ''
    end
  end
  -- Trimming, unlike XDEL, keeps the group's lag exact.
  if redis.call('XLEN', stream) > KEEP then redis.call('XTRIM', stream, 'MINID', entries[#entries][1]) end
  return reply
end

-- renew lease (key token)... -> ("held" | "lost")...
function op.renew()
  local reply = {}
  for i = 3, #ARGV, 2 do
    local held = holder(ARGV[i], ARGV[i + 1])
    if held then redis.call('ZADD', DUE, int(now + tonumber(ARGV[2])), 'lease ' .. ARGV[i]) end
    reply[#reply + 1] = held and 'held' or 'lost'
  end
  return reply
end

-- write key token steps... -> "held" | "lost"
function op.write()
  if not holder(ARGV[2], ARGV[3]) then return { 'lost' } end
  steps(4)
  return { 'held' }
end

-- finish key token steps... -> "held" | "lost"
function op.finish()
  local job = holder(ARGV[2], ARGV[3])
  if not job then return { 'lost' } end
  steps(4)
  stop(ARGV[2], load(ARGV[2]), NONE)
  return { 'held' }
end

-- postpone key token delay -> "held" | "lost"
function op.postpone()
  local job = holder(ARGV[2], ARGV[3])
  if not job then return { 'lost' } end
  within(job.lane, ARGV[2], ARGV[4])
  stop(ARGV[2], job, NONE, true)
  return { 'held' }
end

-- abandon key token lane: give a run up, and make sure that the key runs again.
function op.abandon()
  local job = load(ARGV[2])
  if job and job.token == ARGV[3] then stop(ARGV[2], job, job.lane) else add(ARGV[4], ARGV[2]) end
  return {}
end

-- promote count -> milliseconds until the next due time, or nothing
function op.promote()
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', DUE, '-inf', int(now - 1), 'LIMIT', 0, ARGV[2])) do
    local lane, key = string.match(member, '^(%S+) (.+)$')
    if lane == 'lease' then
      local job = load(key)
      if not job then push('background', key) elseif job.token ~= NONE then stop(key, job, job.lane) end
    elseif lane and URGENCY[lane] then
      add(lane, key)
    end
    redis.call('ZREM', DUE, member)
  end
  local first = redis.call('ZRANGE', DUE, 0, 0, 'WITHSCORES')
  if #first == 0 then return {} end
  return { int(math.min(math.max(tonumber(first[2]) + 1 - now, 0), 3600000)) }
end

-- revive lane (key delay)... -> the keys that were forgotten
function op.revive()
  local reply = {}
  for i = 3, #ARGV, 2 do
    if revive(ARGV[2], ARGV[i], ARGV[i + 1]) then reply[#reply + 1] = ARGV[i] end
  end
  return reply
end

-- idle key... -> the indexes, from zero, of those that are idle
function op.idle()
  local reply = {}
  for i = 2, #ARGV do
    if idle(ARGV[i]) then reply[#reply + 1] = int(i - 2) end
  end
  return reply
end

-- tidy idle: drop what dead workers and lost state left in the consumer groups.
function op.tidy()
  for _, lane in ipairs(LANES) do
    local stream, running = P .. lane, {}
    local pending = redis.pcall('XPENDING', stream, GROUP, 'IDLE', ARGV[2], '-', '+', 1000)
    if type(pending) == 'table' and not pending.err then
      if #pending > 0 then
        for _, text in ipairs(redis.call('HVALS', JOBS)) do running[string.match(text, '^%S+ %S+') or ''] = true end
      end
      for _, p in ipairs(pending) do
        if not running[lane .. ' ' .. p[1]] then redis.call('XACK', stream, GROUP, p[1]) end
      end
      for _, c in ipairs(redis.call('XINFO', 'CONSUMERS', stream, GROUP)) do
        local info = {}
        for i = 1, #c, 2 do info[c[i]] = c[i + 1] end
        if info.pending == 0 and (info.idle or 0) > tonumber(ARGV[2]) then
          redis.call('XGROUP', 'DELCONSUMER', stream, GROUP, info.name)
        end
      end
    end
  end
  return {}
end

return op[ARGV[1]]()
