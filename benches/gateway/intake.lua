-- Posts signed bodies in turn, each under a delivery id of its own. The file named by the first argument has
-- the bodies' common opening on its first line, and then a signature and an ending on each line.
local tails, opening, sent = {}, nil, 0

function init(args)
  local lines = io.lines(args[1])
  local body = lines()
  for line in lines do
    local signature, ending = line:match("(%S+) (.+)")
    tails[#tails + 1] = ("\r\nX-Hub-Signature-256: %s\r\nContent-Length: %d\r\n\r\n"):format(signature, #body + #ending)
      .. body .. ending
  end
  opening = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    .. "X-GitHub-Event: workflow_run\r\nX-GitHub-Delivery: "
end

function request()
  sent = sent + 1
  return opening .. ("%08x-%d"):format(math.random(0x7fffffff), sent) .. tails[sent % #tails + 1]
end

function done(summary)
  local errors = summary.errors
  local unanswered = errors.connect + errors.read + errors.write + errors.timeout
  print(("%d %d %d %d"):format(summary.duration, summary.requests, errors.status, unanswered))
end
