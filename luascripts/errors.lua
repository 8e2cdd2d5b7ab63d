-- Returns the script's error for a command that the server has refused.
function errors.refused(reply, command, wrote)
  return { err = reply.err .. ' [sluice: ' .. command .. (wrote and ', partly run]' or ']') }
end
