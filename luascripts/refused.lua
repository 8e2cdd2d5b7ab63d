-- Returns the script's error for a command that the server has refused.
return function(reply, command, wrote)
  return { err = reply.err .. ' [sluice: ' .. command .. (wrote and ', partly run]' or ']') }
end
