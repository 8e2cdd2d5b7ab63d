-- Lets a request go when all before it have drained, and turns it away while
-- more than slack is ahead of it.
local bucket, token_bucket = use('bucket'), use('token_bucket')

return {
  turn = function(s, l, now)
    return bucket.time_to(s, l, now, 0), bucket.time_to(s, l, now, l.slack)
  end,

  spend = token_bucket.spend,
  draw = token_bucket.draw,
  shorten = token_bucket.shorten,
  restore = token_bucket.restore,
  refund = token_bucket.refund,

  usage = function(s, l, now)
    return bucket.usage(s, l, now, l.slack + 1)
  end,
}
