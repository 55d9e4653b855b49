-- Keeps all of a client's tickets alive for op.life, if there is one. Returns 0.
function op.run(_, _, _, client)
  local NO_VOTE = -1
  if not voting then return NO_VOTE end
  if op.life then save('~c' .. client, format('%013d', now() + op.life)) end
  return 0
end
