-- Lets a request go when all before it have drained, and turns it away while
-- more than slack is ahead of it.

function leaky_bucket.turn(s, l, now)
  local wait = bucket.time_to(s, l, now, 0)
  local blocked = bucket.time_to(s, l, now, l.slack)
  return wait, blocked > 0
end

leaky_bucket.spend = token_bucket.spend
leaky_bucket.draw = token_bucket.draw
leaky_bucket.shorten = token_bucket.shorten
leaky_bucket.restore = token_bucket.restore
leaky_bucket.refund = token_bucket.refund
