-- wrk stands for an outer proxy. A quarter of its requests come from one client,
-- which goes over its limits, and the rest from 20,000 others.
function request()
  local n = math.random(4) == 1 and 0 or math.random(20000)
  local client = string.format("198.18.%d.%d", math.floor(n / 256), n % 256)
  return wrk.format("GET", "/", { ["X-Forwarded-For"] = client })
end

allowed, refused, other = 0, 0, 0

function response(status)
  if status == 200 then
    allowed = allowed + 1
  elseif status == 429 then
    refused = refused + 1
  else
    other = other + 1
  end
end

local only -- the soak runs one thread

function setup(thread)
  only = thread
end

function done(summary)
  local e = summary.errors
  io.write(string.format("tally %d %d %d %d\n", only:get("allowed"), only:get("refused"), only:get("other"),
    e.connect + e.read + e.write + e.timeout))
end
