-- For wrk: sends the requests in a file in turn, and counts every reply that is not a 2xx.
local requests, at, threads = {}, 0, {}
failed, example = 0, ""

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  for one in io.open(arguments[1], "rb"):read("*a"):gmatch("%Z+") do
    table.insert(requests, one)
  end
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function response(status, _, body)
  if status < 200 or status > 299 then
    failed, example = failed + 1, status .. " " .. body:sub(1, 300):gsub("%s", " ")
  end
end

function done(summary, latency)
  local errors, thread = summary.errors, threads[1]
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  print(table.concat({
    summary.requests, summary.duration, latency:percentile(50), latency.max, lost + thread:get("failed"),
    thread:get("example"),
  }, " "))
end
